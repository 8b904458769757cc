#include "trace/rules/early_opsets.h"

#include <algorithm>
#include <initializer_list>

namespace gconv::trace {

bool HasModernMeaning(std::string_view name, int64_t opset) {
  const auto awaits = [&](int64_t change, std::initializer_list<std::string_view> names) {
    return opset < change && std::ranges::count(names, name) > 0;
  };
  return !awaits(2, {"GlobalLpPool", "LpPool", "Pad", "Split"}) && !awaits(4, {"Concat"}) &&
         !awaits(5, {"Reshape"}) &&
         !awaits(6, {"Abs",        "Cast",        "Ceil",
                     "Clip",       "Elu",         "Exp",
                     "Floor",      "HardSigmoid", "InstanceNormalization",
                     "LeakyRelu",  "Log",         "Max",
                     "Mean",       "Min",         "Neg",
                     "Reciprocal", "Relu",        "Selu",
                     "Sigmoid",    "Sqrt",        "Sum",
                     "Tanh",       "Tile"}) &&
         !awaits(7, {"Add",  "And",     "AveragePool", "BatchNormalization",
                     "Div",  "Dropout", "Equal",       "GRU",
                     "Gemm", "Greater", "LSTM",        "Less",
                     "Mul",  "Or",      "PRelu",       "Pow",
                     "RNN",  "Sub",     "Upsample",    "Xor"});
}

}  // namespace gconv::trace
