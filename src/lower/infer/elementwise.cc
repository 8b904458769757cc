// Operators that work element by element.

#include "lower/infer/rows.h"

namespace gconv::lower::infer {
namespace {

// Broadcasts the inputs from `first` on, which must have one dtype.
TensorInfo BroadcastInputs(const NodeInfo& node, size_t first) {
  TensorInfo result{node.Input(first).dtype, node.Input(first).dims};
  for (size_t index = first + 1; index < node.inputs.size(); ++index) {
    const TensorInfo& input = node.Input(index);
    if (input.dtype != result.dtype) {
      Fail(ErrorCode::kBadFile, "it mixes {} and {}", DTypeName(result.dtype),
           DTypeName(input.dtype));
    }
    result.dims = Broadcast(result.dims, input.dims);
  }
  return result;
}

Results Arithmetic(const NodeInfo& node) {
  return {BroadcastInputs(node, 0)};
}

Results Predicate(const NodeInfo& node) {
  return {{DType::kBool, BroadcastInputs(node, 0).dims}};
}

Results Pow(const NodeInfo& node) {
  return {{node.Input(0).dtype, Broadcast(node.Input(0).dims, node.Input(1).dims)}};
}

Results Where(const NodeInfo& node) {
  Require(node.Input(0).dtype == DType::kBool, "its condition is not bool");
  const TensorInfo branches = BroadcastInputs(node, 1);
  return {{branches.dtype, Broadcast(node.Input(0).dims, branches.dims)}};
}

Results Cast(const NodeInfo& node) {
  return {{static_cast<DType>(node.Int("to", 0)), node.Input(0).dims}};
}

}  // namespace

std::vector<Row> ElementwiseRows() {
  return {
      {"Abs", LikeInput},
      {"Acos", LikeInput},
      {"Acosh", LikeInput},
      {"Add", Arithmetic},
      {"And", Arithmetic},
      {"Asin", LikeInput},
      {"Asinh", LikeInput},
      {"Atan", LikeInput},
      {"Atanh", LikeInput},
      {"BitwiseAnd", Arithmetic},
      {"BitwiseNot", LikeInput},
      {"BitwiseOr", Arithmetic},
      {"BitwiseXor", Arithmetic},
      {"Cast", Cast},
      {"Ceil", LikeInput},
      {"Clip", LikeInput},
      {"Cos", LikeInput},
      {"Cosh", LikeInput},
      {"Div", Arithmetic},
      {"Elu", LikeInput},
      {"Equal", Predicate},
      {"Erf", LikeInput},
      {"Exp", LikeInput},
      {"Floor", LikeInput},
      {"Gelu", LikeInput},
      {"Greater", Predicate},
      {"GreaterOrEqual", Predicate},
      {"HardSigmoid", LikeInput},
      {"HardSwish", LikeInput},
      {"IsNaN", Predicate},
      {"LeakyRelu", LikeInput},
      {"Less", Predicate},
      {"LessOrEqual", Predicate},
      {"Log", LikeInput},
      {"Max", Arithmetic},
      {"Min", Arithmetic},
      {"Mod", Arithmetic},
      {"Mul", Arithmetic},
      {"Neg", LikeInput},
      {"Not", LikeInput},
      {"Or", Arithmetic},
      {"PRelu", LikeInput},
      {"Pow", Pow},
      {"Reciprocal", LikeInput},
      {"Relu", LikeInput},
      {"Round", LikeInput},
      {"Sigmoid", LikeInput},
      {"Sign", LikeInput},
      {"Sin", LikeInput},
      {"Sinh", LikeInput},
      {"Softplus", LikeInput},
      {"Sqrt", LikeInput},
      {"Sub", Arithmetic},
      {"Tan", LikeInput},
      {"Tanh", LikeInput},
      {"Where", Where},
      {"Xor", Arithmetic},
  };
}

}  // namespace gconv::lower::infer
