#pragma once

#include <cstdint>
#include <functional>

#include "trace/rules/rules.h"

namespace gconv::trace {

// x times one direction's part of the weight that is input 1 or 2, with the gates side by side.
using WeightMatMul = std::function<Value(Value x, size_t input, int64_t direction)>;

// ONNX's LSTM, on weights that only `matmul` reads.
Results LstmWith(Call& call, WeightMatMul matmul);

}  // namespace gconv::trace
