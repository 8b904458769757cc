#pragma once

#include <vector>

#include "ir/function.h"
#include "ir/state.h"

namespace gconv::readable::onnx {

struct GuessedType {
  DType dtype = DType::kUndefined;
  size_t rank = 0;  // Also if it is not known.
};

// For each value of the body, what the file records or a few common operators imply. That is enough
// to tell where Python's operators and torch.nn's layers would mean the same.
std::vector<GuessedType> GuessTypes(const ir::Function& function, const ir::State& state);

}  // namespace gconv::readable::onnx
