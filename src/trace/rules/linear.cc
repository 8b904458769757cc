#include "trace/rules/linear.h"

#include "trace/rules/idioms.h"
#include "trace/rules/quantized/dequantized.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

// Gaussian elimination with partial pivoting, unrolled over the columns.
Results Determinant(Call& call) {
  const Value x = call.Input(0);
  const size_t batch_rank = Axis(-2, x.rank());
  const Shape batch(x.shape().begin(), x.shape().end() - 2);
  const int64_t count = ElementCount(batch);
  if (!IsFloat(x.dtype()) || x.shape()[batch_rank] != x.shape().back()) {
    Fail(ErrorCode::kInvalidInput, "{} has no determinant", ToString(x));
  }
  Value matrices = Reshape(Widen(x), {count, x.shape().back(), x.shape().back()});
  const Value zero = ScalarLike(matrices, 0);
  const Value one = ScalarLike(matrices, 1);
  Value product = BroadcastTo(one, {count, 1, 1});
  for (int64_t size = x.shape().back(); size > 0 && count > 0; --size) {
    const Value best = ArgReduce(Abs(Slice(matrices, 2, 0, 1)), Reduction::kMax, 1);
    const Value row = TakeAlong(matrices, BroadcastTo(best, {count, 1, size}), 1);
    const Value pivot = Slice(row, 2, 0, 1);
    product = product * Select(Equal(best, ScalarLike(best, 0)), pivot, -pivot);

    // The first row takes the place of the pivot's.
    const Value is_best = Equal(Positions(call.builder(), matrices.shape(), 1), best);
    const Value rest = Slice(Select(is_best, Slice(matrices, 1, 0, 1), matrices), 1, 1, size - 1);
    const Value factors = Slice(rest, 2, 0, 1) / Select(Equal(pivot, zero), one, pivot);
    matrices = Slice(rest - factors * row, 2, 1, size - 1);
  }
  return Cast(Reshape(product, batch), x.dtype());
}

}  // namespace

Value Gemm(Call& call) {
  const auto matrix = [&](size_t input, std::string_view transposed) {
    return Permute(call.Input(input), call.Flag(transposed) ? Shape{1, 0} : Shape{0, 1});
  };
  const auto scaled = [](Value x, double factor) {
    const Value real = IsFloat(x.dtype()) || factor == 1 ? x : Cast(x, DType::kFloat64);
    return Cast(real * factor, x.dtype());
  };
  const Value product =
      scaled(MatMulOnLevels(matrix(0, "transA"), matrix(1, "transB")), call.Float("alpha", 1));
  const double beta = call.Float("beta", 1);
  const std::optional<Value> bias = call.Optional(2);
  return bias && beta != 0 ? product + BroadcastTo(scaled(*bias, beta), product.shape()) : product;
}

const RuleTable kLinearRules = {
    {"Det", Determinant},
    {"Gemm", [](Call& call) -> Results { return Gemm(call); }},
    {"MatMul", [](Call& call) -> Results { return MatMulOnLevels(call.Input(0), call.Input(1)); }},
};

}  // namespace gconv::trace
