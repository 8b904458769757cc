#pragma once

#include <optional>
#include <vector>

#include "base/array.h"
#include "lower/infer/tensor_info.h"
#include "trace/scope.h"

namespace gconv::type_inference {

// What is known of a value before it is computed.
struct ValueInfo {
  ir::Type type;                               // It is either unknown or has its dtype.
  std::optional<lower::infer::Dims> elements;  // Of a short list of integers, such as a shape.
  std::optional<Array> constant;               // Only a small one is kept.
};

inline constexpr int64_t kLargestConstant = 1024;  // In elements.

ValueInfo ConstantInfo(const Array& array);

// Leaves out what the rules could not work with: a type with no dtype, or a size out of range.
ValueInfo DeclaredInfo(ir::Type type);

// The type with its rank and no sizes, and the type with neither.
ir::Type WithoutSizes(const ir::Type& type);
ir::Type WithoutShape(ir::Type type);

// Checks a node that refers to no attribute of its caller, and returns one result for each of its
// outputs. Its regions are not looked at. An input that is left out has an unknown type.
std::vector<ValueInfo> InferOperator(const trace::Scope& scope, const ir::Node& node,
                                     const std::vector<ValueInfo>& inputs);

}  // namespace gconv::type_inference
