#pragma once

#include <string>
#include <vector>

#include "converters/readable/file/weights_file.h"
#include "ir/module.h"

namespace gconv::readable::onnx {

// What a graph computes, as lines of text. They are the same whether a small tensor is a weight or
// a Constant, and whichever nodes spell one of torch.nn's layers. `weights` gave the module its
// tensors.
std::vector<std::string> MeaningOf(const ir::Module& module, const WeightsReader& weights);

}  // namespace gconv::readable::onnx
