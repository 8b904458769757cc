// Operators that work element by element.

#include <array>

#include "lower/infer/rows.h"

namespace gconv::infer {
namespace {

// Broadcasts the inputs from `first` on, which must have one dtype.
Facts Alike(const Query& query, size_t first) {
  Facts result{query.Input(first).dtype, query.Input(first).dims};
  for (size_t index = first + 1; index < query.inputs.size(); ++index) {
    const Facts& input = query.Input(index);
    if (input.dtype != result.dtype) {
      Fail(ErrorCode::kBadFile, "it mixes {} and {}", DTypeName(result.dtype),
           DTypeName(input.dtype));
    }
    result.dims = Broadcast(result.dims, input.dims);
  }
  return result;
}

Results Arithmetic(const Query& query) {
  return {Alike(query, 0)};
}

Results Predicate(const Query& query) {
  return {{DType::kBool, Alike(query, 0).dims}};
}

Results Pow(const Query& query) {
  return {{query.Input(0).dtype, Broadcast(query.Input(0).dims, query.Input(1).dims)}};
}

Results Where(const Query& query) {
  Require(query.Input(0).dtype == DType::kBool, "its condition is not bool");
  const Facts branches = Alike(query, 1);
  return {{branches.dtype, Broadcast(query.Input(0).dims, branches.dims)}};
}

Results Cast(const Query& query) {
  return {{static_cast<DType>(query.Int("to", 0)), query.Input(0).dims}};
}

constexpr auto kRows = std::to_array<Row>({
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
});

}  // namespace

std::span<const Row> ElementwiseRows() {
  return kRows;
}

}  // namespace gconv::infer
