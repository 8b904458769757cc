#include "trace/rules/quantized/primitives.h"

#include <algorithm>
#include <array>
#include <vector>

#include "prim/bits.h"
#include "prim/levels.h"
#include "trace/rules/idioms.h"

namespace gconv::trace {
namespace {

bool IsEightBits(Value levels) {
  return levels.dtype() == DType::kUInt8 || levels.dtype() == DType::kInt8;
}

// The zero point that the primitives assume.
int NaturalZeroPoint(DType levels) {
  return prim::MiddleLevel(levels) - prim::SignBit(levels);
}

bool IsNatural(Value zero_point, DType levels) {
  constexpr int64_t kMostChecked = 65536;
  Builder& builder = zero_point.builder();
  return builder.IsConstant(zero_point) && zero_point.count() <= kMostChecked &&
         std::ranges::count(ToVector<double>(builder.Fold(zero_point)), NaturalZeroPoint(levels)) ==
             zero_point.count();
}

// The operands of an integer primitive, with the depth padded by levels that count as 0.
std::optional<std::array<Value, 3>> IntegerOperands(const prim::Op& op, const QuantizedTensor& left,
                                                    size_t left_axis, Value right,
                                                    size_t right_axis) {
  const Value x = left.levels;
  if (!IsEightBits(x) || !IsEightBits(right) || left.params.zero_point.rank() > 0 ||
      x.count() == 0 || right.count() == 0 || x.shape()[left_axis] != right.shape()[right_axis]) {
    return std::nullopt;
  }
  const Value zero_point = Cast(left.params.zero_point, x.dtype());
  const int64_t missing = -x.shape()[left_axis] & (prim::kIntegerDepthMultiple - 1);
  const std::array operands = {Pad(x, left_axis, 0, missing, zero_point),
                               PadWithZeros(right, right_axis, 0, missing), zero_point};
  return x.builder().IsSupported(op, operands) ? std::optional(operands) : std::nullopt;
}

Shape WithColumns(Shape shape, int64_t columns) {
  shape.back() = columns;
  return shape;
}

Value AsOneMatrix(Value x) {
  return Reshape(x, {1, x.count() / x.shape().back(), x.shape().back()});
}

}  // namespace

std::optional<Value> TryQuantizedMatMul(Value x, const BlockedWeight& weight,
                                        bool may_quantize_input) {
  constexpr int64_t kMultiple = prim::QuantizedMatMul::kBlockMultiple;
  const DType dtype = weight.levels.dtype();
  const int64_t block_size =
      std::min(weight.block_size < weight.depth ? weight.block_size : kMaxElements,
               (weight.depth + kMultiple - 1) / kMultiple * kMultiple);
  if (!IsInteger(dtype) || (BitWidth(dtype) != 4 && BitWidth(dtype) != 8) ||
      x.dtype() != DType::kFloat32 || x.rank() == 0 || x.count() == 0 ||
      x.shape().back() != weight.depth || weight.levels.count() == 0 ||
      block_size % kMultiple != 0) {
    return std::nullopt;
  }
  const prim::TensorType bytes = {DType::kUInt8, {ByteCount(dtype, weight.levels.count())}};
  std::vector operands = {AsOneMatrix(x), Reinterpret(weight.levels, bytes), weight.params.scale};
  if (const Value zero_point = weight.params.zero_point; !IsNatural(zero_point, dtype)) {
    operands.push_back(Cast(zero_point + prim::SignBit(dtype), DType::kUInt8));
  }
  const prim::QuantizedMatMul op = {dtype, block_size, weight.row_step, weight.column_step,
                                    may_quantize_input};
  if (!x.builder().IsSupported(op, operands)) {
    return std::nullopt;
  }
  const prim::TensorType type = {x.dtype(), WithColumns(operands[0].shape(), weight.columns)};
  return Reshape(x.builder().Add(op, operands, type), WithColumns(x.shape(), weight.columns));
}

std::optional<Value> TryIntegerMatMul(const QuantizedTensor& left, const QuantizedTensor& right) {
  const Value x = left.levels;
  auto operands = x.rank() >= 2 && right.levels.rank() == 2 && right.params.zero_point.rank() <= 2
                      ? IntegerOperands(prim::IntegerMatMul{}, left, x.rank() - 1, right.levels, 0)
                      : std::nullopt;
  if (!operands) {
    return std::nullopt;
  }
  auto& [rows, weight, zero_point] = *operands;
  rows = AsOneMatrix(rows);
  weight = InsertAxis(weight, 0);
  const int64_t columns = weight.shape().back();
  const prim::TensorType type = {DType::kInt32, WithColumns(rows.shape(), columns)};
  const Value sums = Reshape(x.builder().Add(prim::IntegerMatMul{}, *operands, type),
                             WithColumns(x.shape(), columns));
  if (IsNatural(right.params.zero_point, weight.dtype())) {
    return sums;
  }
  // A row is added up in f32 if that is exact, since f32 has the faster kernel.
  const DType exact = x.shape().back() <= 65536 ? DType::kFloat32 : DType::kInt32;
  const Value totals =
      ReduceAlong(Cast(Centered(x, left.params.zero_point), exact), Reduction::kSum, x.rank() - 1);
  const Value offsets = right.params.zero_point + -NaturalZeroPoint(weight.dtype());
  return sums - Cast(totals, DType::kInt32) * Cast(offsets, DType::kInt32);
}

std::optional<Value> TryIntegerConv(const QuantizedTensor& image, const QuantizedTensor& weight,
                                    const prim::SlidingWindow& window, int64_t groups) {
  const auto as_floats = [](Value levels) {
    return BroadcastTo(Scalar(levels.builder(), DType::kFloat32, 0), levels.shape());
  };
  const Shape shape =
      Conv(as_floats(image.levels), as_floats(weight.levels), window, groups).shape();
  const prim::IntegerConv op = {window};
  const auto operands =
      groups == 1 ? IntegerOperands(op, image, 1, weight.levels, 1) : std::nullopt;
  if (!operands || !IsNatural(weight.params.zero_point, weight.levels.dtype())) {
    return std::nullopt;
  }
  return image.levels.builder().Add(op, *operands, {DType::kInt32, shape});
}

}  // namespace gconv::trace
