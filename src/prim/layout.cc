#include "prim/layout.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "base/elements.h"
#include "base/error.h"
#include "base/ranges.h"
#include "prim/bits.h"
#include "prim/elementwise.h"

namespace gconv::prim::expr {
namespace {

Shape Padded(Shape shape, size_t rank) {
  shape.insert(shape.begin(), rank - std::min(rank, shape.size()), 1);
  return shape;
}

Value Rearrange(Op op, Value x, const Shape& shape) {
  if (IsFloat8OrSubByte(x.dtype())) {
    return FromBitPatterns(Rearrange(std::move(op), ToBitPatterns(x), shape), x.dtype());
  }
  return x.builder().Add(std::move(op), {&x, 1}, {x.dtype(), shape});
}

}  // namespace

Shape BroadcastShapes(const Shape& left, const Shape& right) {
  Shape shape = Padded(left, right.size());
  const Shape other = Padded(right, left.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) {
      shape[axis] = other[axis];
    } else if (other[axis] != 1 && other[axis] != shape[axis]) {
      Fail(ErrorCode::kInvalidInput, "shapes {} and {} do not broadcast", gconv::ToString(left),
           gconv::ToString(right));
    }
  }
  return shape;
}

Shape FirstAxes(size_t rank) {
  Shape axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Value Iota(Builder& builder, int64_t size) {
  // A long range is built as the sum of a column and a row, so that planning does not store it.
  constexpr int64_t kLongestStored = 65536;
  if (size <= kLongestStored) {
    return builder.Constant(MakeArray(DType::kInt64, {size}, FirstAxes(size)));
  }
  const int64_t rows = (size - 1) / kLongestStored + 1;
  const Value starts = Reshape(Iota(builder, rows), {rows, 1}) * kLongestStored;
  return Slice(Reshape(starts + Iota(builder, kLongestStored), {rows * kLongestStored}), 0, 0,
               size);
}

Value Reshape(Value x, const Shape& shape) {
  if (shape == x.shape()) {
    return x;
  }
  if (CheckedElementCount(shape) != x.count()) {
    Fail(ErrorCode::kInvalidInput, "cannot reshape {} to {}", gconv::ToString(x.shape()),
         gconv::ToString(shape));
  }
  if (!IsArithmetic(x.dtype())) {
    return Reinterpret(x, {x.dtype(), shape});
  }
  // Consecutive reshapes merge, since strides may be unable to express the intermediate shape.
  const Node& node = x.builder().node(x.id());
  if (std::holds_alternative<prim::Reshape>(node.op)) {
    return Reshape({x.builder(), node.operands[0]}, shape);
  }
  return Rearrange(prim::Reshape{}, x, shape);
}

Value Permute(Value x, const Shape& order) {
  if (!std::ranges::is_permutation(order, FirstAxes(x.rank()))) {
    Fail(ErrorCode::kInvalidInput, "{} is no order for the axes of {}", gconv::ToString(order),
         ToString(x));
  }
  // Consecutive permutations merge, so that one undoes the other.
  if (const auto [source, inner] = StripPermute(x); source.id() != x.id()) {
    const auto compose = [&axes = inner](int64_t axis) { return axes[axis]; };
    return Permute(source, MapTo<int64_t>(order, compose));
  }
  Shape shape;
  for (const int64_t axis : order) {
    shape.push_back(x.shape()[axis]);
  }
  return std::ranges::is_sorted(order) ? x : Rearrange(prim::Permute{order}, x, shape);
}

std::pair<Value, Shape> StripPermute(Value x) {
  const Node& node = x.builder().node(x.id());
  if (const auto* permute = std::get_if<prim::Permute>(&node.op)) {
    return {{x.builder(), node.operands[0]}, permute->order};
  }
  return {x, FirstAxes(x.rank())};
}

Value MoveAxis(Value x, size_t from, size_t to) {
  Shape order = FirstAxes(x.rank());
  std::erase(order, from);
  order.insert(order.begin() + static_cast<int64_t>(to), static_cast<int64_t>(from));
  return Permute(x, order);
}

Value BroadcastTo(Value x, const Shape& shape) {
  if (x.shape() == shape) {
    return x;
  }
  if (BroadcastShapes(x.shape(), shape) != shape) {
    Fail(ErrorCode::kInvalidInput, "cannot broadcast {} to {}", gconv::ToString(x.shape()),
         gconv::ToString(shape));
  }
  x = Reshape(x, Padded(x.shape(), shape.size()));
  return x.shape() == shape ? x : Rearrange(Broadcast{}, x, shape);
}

Value AlongAxis(Value vector, size_t axis, size_t rank) {
  Shape shape(rank, 1);
  shape[axis] = vector.count();
  return Reshape(vector, shape);
}

Value Slice(Value x, size_t axis, int64_t start, int64_t size, int64_t step) {
  const int64_t extent = x.shape()[axis];
  step = size > 1 ? step : 1;
  const int64_t room = step < 0 ? start : extent - 1 - start;
  if (size < 0 ||
      (size > 0 && (start < 0 || start >= extent || size - 1 > room / std::abs(step)))) {
    Fail(ErrorCode::kInvalidInput, "cannot take {} elements from position {} of an axis of {}",
         size, start, extent);
  }
  if (size == extent && step == 1) {
    return x;
  }
  prim::Slice slice{Shape(x.rank(), 0), Shape(x.rank(), 1)};
  slice.starts[axis] = start;
  slice.steps[axis] = step;
  Shape shape = x.shape();
  shape[axis] = size;
  return Rearrange(std::move(slice), x, shape);
}

Value Flip(Value x, size_t axis) {
  return Slice(x, axis, x.shape()[axis] - 1, x.shape()[axis], -1);
}

Value Concat(std::span<const Value> parts, size_t axis) {
  TensorType type = parts[0].type();
  int64_t total = 0;
  std::vector<Value> filled;
  for (const Value part : parts) {
    type.shape[axis] = axis < part.rank() ? part.shape()[axis] : 0;
    if (part.type() != type || type.shape[axis] > kMaxElements - total) {
      Fail(ErrorCode::kInvalidInput, "cannot join {} and {} along axis {}", ToString(parts[0]),
           ToString(part), axis);
    }
    total += type.shape[axis];
    if (part.count() > 0) {
      filled.push_back(part);
    }
  }
  type.shape[axis] = total;
  if (IsFloat8OrSubByte(type.dtype) && filled.size() > 1) {
    std::ranges::transform(filled, filled.begin(), ToBitPatterns);
    return FromBitPatterns(Concat(filled, axis), type.dtype);
  }
  return filled.size() == 1 ? filled[0] : parts[0].builder().Add(prim::Concat{axis}, filled, type);
}

Value Pad(Value x, size_t axis, int64_t before, int64_t after, Value filler) {
  const auto cut = [](int64_t amount) { return -std::clamp<int64_t>(amount, -kMaxElements, 0); };
  const auto margin = [&](int64_t amount) {
    Shape shape = x.shape();
    shape[axis] = std::max<int64_t>(amount, 0);
    return BroadcastTo(filler, shape);
  };
  const Value padded = Concat(std::array{margin(before), x, margin(after)}, axis);
  return Slice(padded, axis, cut(before), padded.shape()[axis] - cut(before) - cut(after));
}

Value CheckIndices(Value indices, int64_t size) {
  if (KindOf(indices.dtype()) != DTypeKind::kSigned) {
    Fail(ErrorCode::kInvalidInput, "indices must be signed integers, not {}", ToString(indices));
  }
  if (size == 0 && indices.count() > 0) {
    Fail(ErrorCode::kInvalidInput, "cannot index an axis of size 0");
  }
  return Apply(ElementwiseOp::kIndex,
               {Cast(indices, DType::kInt64), Integer(indices.builder(), size)});
}

Value Take(Value x, Value indices, size_t axis) {
  const auto before = std::span(x.shape()).first(axis);
  const auto after = std::span(x.shape()).subspan(axis + 1);
  const int64_t outer = ElementCount(before);
  const int64_t inner = ElementCount(after);
  Shape shape = indices.shape();
  shape.insert(shape.begin(), before.begin(), before.end());
  shape.insert(shape.end(), after.begin(), after.end());
  if (IsFloat8OrSubByte(x.dtype())) {
    // Slices that are whole bytes stay packed.
    if (const int64_t bits = inner * BitWidth(x.dtype()); bits % 8 == 0) {
      const Value bytes = Reinterpret(x, {DType::kUInt8, {outer, x.shape()[axis], bits / 8}});
      return Reinterpret(Take(bytes, indices, 1), {x.dtype(), shape});
    }
    return FromBitPatterns(Take(ToBitPatterns(x), indices, axis), x.dtype());
  }
  const std::array operands = {Reshape(x, {outer, x.shape()[axis], inner}),
                               CheckIndices(Reshape(indices, {indices.count()}), x.shape()[axis])};
  return Reshape(x.builder().Add(Gather{}, operands, {x.dtype(), {outer, indices.count(), inner}}),
                 shape);
}

Value PositionsAlong(Value x, Value indices, size_t axis) {
  Builder& builder = x.builder();
  Value flat = Integer(builder, 0);
  for (size_t i = 0; i < x.rank(); ++i) {
    const int64_t extent = x.shape()[i];
    if (indices.rank() != x.rank() || (i != axis && indices.shape()[i] > extent)) {
      Fail(ErrorCode::kInvalidInput, "{} cannot index {}", ToString(indices), ToString(x));
    }
    flat = flat * Integer(builder, extent) +
           (i == axis ? CheckIndices(indices, extent)
                      : AlongAxis(Iota(builder, indices.shape()[i]), i, x.rank()));
  }
  return flat;
}

Value TakeAlong(Value x, Value indices, size_t axis) {
  return Take(Reshape(x, {x.count()}), PositionsAlong(x, indices, axis), 0);
}

Value Put(Value x, Value indices, Value updates, std::optional<Reduction> kind) {
  if (updates.type() != Take(x, indices, 0).type()) {
    Fail(ErrorCode::kInvalidInput, "cannot put {} into {}", ToString(updates), ToString(x));
  }
  if (updates.count() == 0) {
    return x;
  }
  if (kind && x.dtype() == DType::kBool) {
    return Cast(Put(Cast(x, DType::kInt64), indices, Cast(updates, DType::kInt64), kind),
                x.dtype());
  }
  const int64_t size = x.shape()[0];
  const std::array operands = {Reshape(x, {size, x.count() / size}),
                               CheckIndices(Reshape(indices, {indices.count()}), size),
                               Reshape(updates, {indices.count(), x.count() / size})};
  return Reshape(x.builder().Add(Scatter{kind}, operands, operands[0].type()), x.shape());
}

}  // namespace gconv::prim::expr
