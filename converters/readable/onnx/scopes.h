#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/function.h"
#include "ir/state.h"

namespace gconv::readable::onnx {

// The modules that an ONNX graph was exported from, as far as its names tell.
struct Scopes {
  std::vector<std::string> paths;              // By node, such as "encoder.layer.0".
  std::map<std::string, std::string> classes;  // By path, where the exporter noted them.
};

// They come from PyTorch's metadata, else from the nodes' names, and else from the weights'.
Scopes FindScopes(const ir::Function& function, const ir::State& state);

}  // namespace gconv::readable::onnx
