#include "lower/rearrange.h"

#include <algorithm>

#include "base/error.h"
#include "lower/ops.h"

namespace gconv::lower {

Value AtLeastVector(Value x) {
  return x.rank() == 0 ? Unsqueeze(x, {0}) : x;
}

Value WithRankOf(Value result, Value x) {
  return x.rank() == 0 ? Squeeze(result, {0}) : result;
}

Value SplitAxis(Value x, int64_t axis, const std::vector<Value>& sizes) {
  std::vector<Value> shape = SizesOf(x);
  shape.insert(shape.erase(shape.begin() + Axis(axis, x.rank())), sizes.begin(), sizes.end());
  return Reshape(x, shape);
}

Value AlongAxis(Value vector, int64_t axis, int64_t rank) {
  return Unsqueeze(vector, infer::AxisRange(1, rank - Axis(axis, rank)));
}

Value RepeatEach(Value x, int64_t axis, Value count) {
  if (count.AsInt() == 1) {
    return x;
  }
  axis = Axis(axis, x.rank());
  std::vector<Value> sizes = SizesOf(x);
  sizes.insert(sizes.begin() + axis + 1, count);
  return Flatten(Expand(Unsqueeze(x, {axis + 1}), sizes), axis, axis + 1);
}

Value Diagonal(Value x, int64_t first, int64_t second, int64_t offset) {
  first = Axis(first, x.rank());
  second = Axis(second, x.rank());
  if (first == second) {
    Fail(ErrorCode::kBadFile, "a diagonal needs two axes, and both are {}", first);
  }
  Emitter& emitter = x.emitter();
  offset = std::clamp(offset, -kMaxElements, kMaxElements);
  const Value row = Int(emitter, std::max<int64_t>(-offset, 0));
  const Value column = Int(emitter, std::max<int64_t>(offset, 0));
  const Value width = SizeOf(x, second);
  const Value length = Max(Min(SizeOf(x, first) - row, width - column), Int(emitter, 0));
  const Value planes = MoveAxis(MoveAxis(x, first, -1), second - (second > first ? 1 : 0), -1);
  return Gather(Flatten(planes, -2), -1, Iota(length) * (width + 1) + (row * width + column));
}

Value Windows(Value x, int64_t axis, Value size, Value step, Value dilation) {
  const Value count = (SizeOf(x, axis) - (size - 1) * dilation - 1) / step + 1;
  return Gather(x, axis, Unsqueeze(Iota(count) * step, {1}) + Iota(size) * dilation);
}

Value PadLast(Value x, const std::vector<Value>& pads, Value fill) {
  const int64_t count = std::ssize(pads) / 2;
  if (count > x.rank()) {
    Fail(ErrorCode::kBadFile, "a tensor of rank {} cannot be padded on {} axes", x.rank(), count);
  }
  if (std::ranges::all_of(pads, [](Value pad) { return pad.AsInt() == 0; })) {
    return x;
  }
  std::vector<Value> all(2 * x.rank(), Int(x.emitter(), 0));
  std::copy_n(pads.begin(), count, all.begin() + x.rank() - count);
  std::copy_n(pads.begin() + count, count, all.end() - count);
  return Op("Pad", {x, Pack(x.emitter(), all), fill});
}

Value PadLast(Value x, const Shape& pads, Value fill) {
  return PadLast(x, IntValues(x.emitter(), pads), fill);
}

}  // namespace gconv::lower
