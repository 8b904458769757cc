#pragma once

#include <cstdint>
#include <functional>

#include "trace/rules/rules.h"

namespace gconv::trace {

// x times one direction's part of the weight that is input 1 or 2, with the gates side by side.
using WeightProduct = std::function<Value(Value x, size_t input, int64_t direction)>;

// ONNX's LSTM, on weights that only `product` reads.
Results LstmWith(Call& call, WeightProduct product);

}  // namespace gconv::trace
