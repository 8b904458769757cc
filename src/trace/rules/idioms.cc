#include "trace/rules/idioms.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/error.h"
#include "trace/rules/arguments.h"

namespace gconv::trace {
namespace {

// x's shape, with `sizes` in place of `count` axes.
Shape ReplaceAxes(Value x, size_t axis, int64_t count, const Shape& sizes) {
  Shape shape = x.shape();
  const auto first = shape.begin() + static_cast<int64_t>(axis);
  shape.insert(shape.erase(first, first + count), sizes.begin(), sizes.end());
  return shape;
}

}  // namespace

Value IntegerLike(Value x, int64_t number) {
  return x.builder().Constant(MakeArray<int64_t>(x.dtype(), {}, {number}));
}

Value ZerosLike(Value x, const Shape& shape) {
  return BroadcastTo(ScalarLike(x, 0), shape);
}

Value Positions(Builder& builder, const Shape& shape, size_t axis) {
  return AlongAxis(Iota(builder, shape[axis]), axis, shape.size());
}

Value CheckPositions(Value indices, int64_t size) {
  if (size == 0 || KindOf(indices.dtype()) != DTypeKind::kSigned) {
    return CheckIndices(indices, size);
  }
  return CheckPositions(indices, Integer(indices.builder(), size));
}

Value CheckPositions(Value indices, Value size) {
  const Value wide = Cast(indices, DType::kInt64);
  const Value zero = IntegerLike(wide, 0);
  return Apply(ElementwiseOp::kIndex, {wide, Select(Less(wide, zero), zero, size)});
}

Value LookUpRows(Value table, Value positions) {
  return Take(table, CheckPositions(positions, WithRank(table, 2).shape()[0]), 0);
}

std::vector<size_t> AxesFrom(size_t first, size_t rank) {
  std::vector<size_t> axes(rank - std::min(first, rank));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Value Pick(Value x, size_t axis, int64_t index) {
  return Reshape(Slice(x, axis, index, 1), ReplaceAxes(x, axis, 1, {}));
}

Value InsertAxis(Value x, size_t axis) {
  return Reshape(x, ReplaceAxes(x, axis, 0, {1}));
}

Value MergeAxes(Value x, size_t axis) {
  return Reshape(x, ReplaceAxes(x, axis, 2, {x.shape()[axis] * x.shape()[axis + 1]}));
}

Value AsMatrix(Value x, size_t axis) {
  const std::span shape = x.shape();
  return Reshape(x, {ElementCount(shape.first(axis)), ElementCount(shape.subspan(axis))});
}

Value SplitAxis(Value x, size_t axis, int64_t count) {
  if (count < 1 || x.shape()[axis] % count != 0) {
    Fail(ErrorCode::kInvalidInput, "axis {} of {} does not divide into {} parts", axis, ToString(x),
         count);
  }
  return Reshape(x, ReplaceAxes(x, axis, 1, {count, x.shape()[axis] / count}));
}

Value RepeatEach(Value x, size_t axis, int64_t times) {
  if (times == 1) {
    return x;
  }
  return MergeAxes(BroadcastTo(InsertAxis(x, axis + 1), ReplaceAxes(x, axis + 1, 0, {times})),
                   axis);
}

Value TakeAt(Value x, size_t axis, const Shape& positions) {
  const int64_t count = std::ssize(positions);
  if (count == 0) {
    return Slice(x, axis, 0, 0);
  }
  const auto differs = [&](int64_t position) { return position != positions[0]; };
  const int64_t repeats = std::ranges::find_if(positions, differs) - positions.begin();
  const int64_t step = repeats < count ? positions[repeats] - positions[0] : 1;
  bool regular = count % repeats == 0;
  for (int64_t i = 0; i < count && regular; ++i) {
    regular = positions[i] == positions[0] + i / repeats * step;
  }
  if (!regular) {
    return Take(x, ConstantVector(x.builder(), DType::kInt64, positions), axis);
  }
  const Value taken = Slice(x, axis, positions[0], count / repeats, step);
  return RepeatEach(taken, axis, repeats);
}

Value Append(Value first, Value second, size_t axis) {
  return prim::expr::Concat(std::array{first, second}, axis);
}

Value PadWithZeros(Value x, size_t axis, int64_t before, int64_t after) {
  return before == 0 && after == 0 ? x : Pad(x, axis, before, after, ScalarLike(x, 0));
}

Value WriteAlong(Value x, Value update, Value positions, size_t axis) {
  if (update.rank() != x.rank() ||
      ReplaceAxes(update, axis, 1, {}) != ReplaceAxes(x, axis, 1, {})) {
    Fail(ErrorCode::kInvalidInput, "cannot write {} into {}", ToString(update), ToString(x));
  }
  const std::span shape = x.shape();
  const int64_t size = shape[axis];
  const int64_t outer = ElementCount(shape.first(axis));
  const int64_t inner = ElementCount(shape.subspan(axis + 1));
  Shape written(update.shape().begin(), update.shape().begin() + static_cast<int64_t>(axis) + 1);
  positions =
      Reshape(BroadcastTo(CheckPositions(positions, size), written), {outer, written[axis]});
  const Value rows =
      Positions(x.builder(), positions.shape(), 0) * IntegerLike(positions, size) + positions;
  return Reshape(Put(Reshape(x, {outer * size, inner}), rows,
                     Reshape(update, {outer, written[axis], inner}), std::nullopt),
                 x.shape());
}

Value ReduceAlong(Value x, Reduction kind, size_t axis) {
  return Reduce(x, kind, {&axis, 1});
}

Value Average(Value x, std::span<const size_t> axes) {
  const Value sum = Reduce(x, Reduction::kSum, axes);
  return sum / IntegerLike(sum, x.count() / std::max<int64_t>(sum.count(), 1));
}

Value Abs(Value x) {
  return Apply(ElementwiseOp::kAbs, {x});
}

Value Floor(Value x) {
  return Apply(ElementwiseOp::kFloor, {x});
}

Value Clamp(Value x, double low, double high) {
  return Min(Max(x, ScalarLike(x, low)), ScalarLike(x, high));
}

Value PlusBias(Value x, std::optional<Value> bias) {
  return bias ? x + BroadcastTo(Widen(*bias), x.shape()) : x;
}

// The usual exponents avoid pow, which is many times slower.
Value Power(Value x, double exponent) {
  if (exponent == 1 || exponent == 2) {
    return exponent == 1 ? x : x * x;
  }
  if (exponent == 0.5 || exponent == 0.75) {
    const Value root = Sqrt(x);
    return exponent == 0.5 ? root : root * Sqrt(root);
  }
  return Apply(ElementwiseOp::kPow, {x, ScalarLike(x, exponent)});
}

}  // namespace gconv::trace
