// Operators that reshape, reorder, repeat or cut out a tensor's elements.

#include <algorithm>

#include "base/error.h"
#include "lower/emitter.h"
#include "lower/rearrange.h"
#include "lower/reduce.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

// PyTorch lets a tensor of rank 0 be given axis 0 or -1.
bool IsScalarAxis(Value x, int64_t axis) {
  return x.rank() == 0 && Axis(axis, 1) == 0;
}

Results View(Call& call) {
  return Reshape(call.Self(), call.Sizes(1, "size"));
}

Results ViewAs(Call& call) {
  return Reshape(call.Self(), SizesOf(call.Tensor(1, "other")));
}

Results FlattenAxes(Call& call) {
  return Flatten(call.Self(), call.Int(1, "start_dim", 0), call.Int(2, "end_dim", -1));
}

Results Unflatten(Call& call) {
  const Value x = call.Self();
  return SplitAxis(x, call.Int(1, "dim"), call.Sizes(2, "sizes"));
}

Results AddAxis(Call& call) {
  return Unsqueeze(call.Self(), {call.Int(1, "dim")});
}

// An axis of dynamic size is kept, as it was when the graph was recorded, so it must not be 1.
Results RemoveAxes(Call& call) {
  const Value x = call.Self();
  Shape removed;
  for (const int64_t axis : call.Ints(1, "dim", AxesFrom(x))) {
    if (IsScalarAxis(x, axis)) {
      continue;
    }
    if (x.size(axis) == 1) {
      removed.push_back(axis);
    } else if (!x.size(axis)) {
      call.emitter().Assert(
          Not(Equal(SizeOf(x, axis), Int(call.emitter(), 1))),
          "squeeze would drop an axis that was not of size 1 when the model was saved");
    }
  }
  return Squeeze(x, removed);
}

// From passes::Functionalize. Each further argument lists axes, and in one of them all must be
// longer than 1.
Results CheckCopy(Call& call) {
  const Value x = call.Self();
  const Value one = Int(call.emitter(), 1);
  Value best = Int(call.emitter(), 0);
  for (size_t position = 1; call.Has(position, "axes"); ++position) {
    Value least = one + one;
    for (const int64_t axis : call.Ints(position, "axes")) {
      least = Min(least, SizeOf(x, axis));
    }
    best = Max(best, least);
  }
  call.emitter().Assert(
      NotEqual(best, one),
      "a write would pass through a reshape that copied when the model was saved");
  return std::vector<Value>();
}

// From passes::Functionalize. The operand holds the position in memory of each element of a view,
// which is contiguous if they are consecutive. An empty view passes, since no write can reach it.
Results CheckNotContiguous(Call& call) {
  const Value positions = Flatten(call.Self());
  const Value steps = Slice(positions, 0, 1, INT64_MAX) - Slice(positions, 0, 0, -1);
  const Value jumps = Sum(Op("Abs", {steps - 1}), {0}, false);
  const Value zero = Int(call.emitter(), 0);
  call.emitter().Assert(
      Op("Or", {Less(zero, jumps), Equal(SizeOf(positions, 0), zero)}),
      "a write would pass through a contiguous() that copied when the model was saved");
  return std::vector<Value>();
}

Results Permute(Call& call) {
  return Transpose(call.Self(), call.Ints(1, "dims"));
}

Results Swap(Call& call) {
  const Value x = call.Self();
  const int64_t a = call.Int(1, "dim0");
  const int64_t b = call.Int(2, "dim1");
  return IsScalarAxis(x, a) ? x : SwapAxes(x, a, b);
}

Results ReverseAxes(Call& call) {
  Shape order = AxesFrom(call.Self());
  std::ranges::reverse(order);
  return Transpose(call.Self(), order);
}

Results SwapLastAxes(Call& call) {
  return call.Self().rank() == 0 ? call.Self() : SwapAxes(call.Self(), -1, -2);
}

Results MoveAxes(Call& call) {
  const Value x = call.Self();
  const Shape sources = call.Ints(1, "source");
  const Shape targets = call.Ints(2, "destination");
  if (sources.size() != targets.size()) {
    Fail(ErrorCode::kBadFile, "it needs one destination for each source");
  }
  Shape order(x.rank(), -1);
  Shape rest = AxesFrom(x);
  for (size_t i = 0; i < sources.size() && x.rank() > 0; ++i) {
    order[Axis(targets[i], x.rank())] = Axis(sources[i], x.rank());
    std::erase(rest, Axis(sources[i], x.rank()));
  }
  if (std::ranges::count(order, -1) != std::ssize(rest)) {
    Fail(ErrorCode::kBadFile, "an axis is listed twice");
  }
  for (const int64_t axis : rest) {
    *std::ranges::find(order, -1) = axis;
  }
  return Transpose(x, order);
}

Results Broadcast(Call& call) {
  call.Ignore(kKeyword, "implicit");
  std::vector<Value> sizes = call.Sizes(1, "size");
  std::ranges::replace(sizes, Int(call.emitter(), -1), Int(call.emitter(), 1));
  return Expand(call.Self(), sizes);
}

Results BroadcastAs(Call& call) {
  return Expand(call.Self(), SizesOf(call.Tensor(1, "other")));
}

Results Repeat(Call& call) {
  Value x = call.Self();
  std::vector<Value> counts = call.Sizes(1, "repeats");
  while (x.rank() < std::ssize(counts)) {
    x = Unsqueeze(x, {0});
  }
  counts.insert(counts.begin(), x.rank() - counts.size(), Int(call.emitter(), 1));
  return x.rank() == 0 ? x : Op("Tile", {x, Pack(call.emitter(), counts)});
}

Results SliceAxis(Call& call) {
  const Value x = call.Self();
  const int64_t axis = Axis(call.Int(1, "dim", 0), x.rank());
  const Value start = call.Size(2, "start", 0);
  const Value end = call.Size(3, "end", INT64_MAX);
  const Value step = call.Size(4, "step", 1);
  if (!step.AsInt()) {
    Emitter& emitter = call.emitter();
    return Op("Slice", {x, Pack(emitter, {start}), Pack(emitter, {end}), Ints(emitter, {axis}),
                        Pack(emitter, {step})});
  }
  if (*step.AsInt() <= 0) {
    Fail(ErrorCode::kBadFile, "its step is {}", *step.AsInt());
  }
  return Slice(x, axis, start, end, *step.AsInt());
}

Results Select(Call& call) {
  return Gather(call.Self(), call.Int(1, "dim"), call.Size(2, "index"));
}

Results Narrow(Call& call) {
  const Value x = call.Self();
  const int64_t axis = call.Int(1, "dim");
  Value start = call.Size(2, "start");
  start = Where(Less(start, Int(call.emitter(), 0)), start + SizeOf(x, axis), start);
  return Slice(x, axis, start, start + call.Size(3, "length"));
}

Value Reversed(Value x, const Shape& axes) {
  for (const int64_t axis : axes) {
    x = IsScalarAxis(x, axis) ? x : Slice(x, axis, -1, INT64_MIN, -1);
  }
  return x;
}

Results Flip(Call& call) {
  return Reversed(call.Self(), call.Ints(1, "dims"));
}

template <int kAxis>
Results FlipAxis(Call& call) {
  return Reversed(call.Self(), {kAxis});
}

Value Rolled(Value x, int64_t axis, Value shift) {
  const Value size = SizeOf(x, axis);
  const Value cut = size - Remainder(shift, Max(size, Int(x.emitter(), 1)));
  return Concat({Slice(x, axis, cut, size), Slice(x, axis, Int(x.emitter(), 0), cut)}, axis);
}

Results Roll(Call& call) {
  Value x = call.Self();
  const std::vector<Value> shifts = call.Sizes(1, "shifts");
  const Shape axes = call.Ints(2, "dims", Shape());
  if (shifts.size() != std::max<size_t>(axes.size(), 1)) {
    Fail(ErrorCode::kBadFile, "it needs one shift for each axis");
  }
  if (axes.empty()) {
    return Reshape(Rolled(Flatten(x), 0, shifts[0]), SizesOf(x));
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    x = Rolled(x, axes[i], shifts[i]);
  }
  return x;
}

Results Unfold(Call& call) {
  const Value x = AtLeastVector(call.Self());
  const int64_t axis = Axis(call.Int(1, "dimension"), x.rank());
  const Value windows =
      Windows(x, axis, call.Size(2, "size"), call.Size(3, "step"), Int(call.emitter(), 1));
  return call.Self().rank() == 0 ? Gather(windows, 0, Int(call.emitter(), 0))
                                 : MoveAxis(windows, axis + 1, -1);
}

Results TakeDiagonal(Call& call) {
  return Diagonal(call.Self(), call.Int(2, "dim1", 0), call.Int(3, "dim2", 1),
                  call.Int(1, "offset", 0));
}

// passes::Functionalize has made the operand the row-major tensor that covers the memory.
Results AsStrided(Call& call) {
  const std::vector<Value> sizes = call.Sizes(1, "size");
  const std::vector<Value> strides = call.Sizes(2, "stride");
  if (sizes.size() != strides.size()) {
    Fail(ErrorCode::kBadFile, "it needs one stride for each size");
  }
  Value places = call.Size(3, "storage_offset", 0);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    places = Unsqueeze(places, {-1}) + Iota(sizes[axis]) * strides[axis];
  }
  return Gather(Flatten(call.Self()), 0, places);
}

Results TakeLastDiagonal(Call& call) {
  return Diagonal(call.Self(), call.Int(kKeyword, "dim1", -2), call.Int(kKeyword, "dim2", -1),
                  call.Int(kKeyword, "offset", 0));
}

Results QuarterTurns(Call& call) {
  const Value x = call.Self();
  const int64_t turns = call.Int(1, "k", 1) & 3;
  const Shape axes = call.Ints(2, "dims", Shape{0, 1});
  if (axes.size() != 2) {
    Fail(ErrorCode::kBadFile, "it needs two axes");
  }
  if (turns % 2 == 0) {
    return turns == 0 ? x : Reversed(x, axes);
  }
  return SwapAxes(Reversed(x, {axes[turns == 1 ? 1 : 0]}), axes[0], axes[1]);
}

// Moves the frequency 0 to the middle, or back.
template <int kDirection>
Results ShiftSpectrum(Call& call) {
  Value x = call.Self();
  for (const int64_t axis : call.Ints(1, "dim", AxesFrom(x))) {
    x = Rolled(x, axis, SizeOf(x, axis) / 2 * kDirection);
  }
  return x;
}

}  // namespace

std::vector<RuleRow> ViewRules() {
  return {
      {"_unsafe_view", View},
      {"adjoint", SwapLastAxes},
      {"broadcast_to", Broadcast},
      {"diagonal", TakeDiagonal},
      {"diagonal_copy", TakeDiagonal},
      {"expand", Broadcast},
      {"expand_as", BroadcastAs},
      {"expand_copy", Broadcast},
      {"fft_fftshift", ShiftSpectrum<1>},
      {"fft_ifftshift", ShiftSpectrum<-1>},
      {"flatten.using_ints", FlattenAxes},
      {"flip", Flip},
      {"fliplr", FlipAxis<1>},
      {"flipud", FlipAxis<0>},
      {"gconv::as_strided", AsStrided},
      {"gconv::check_copy", CheckCopy},
      {"gconv::check_not_contiguous", CheckNotContiguous},
      {"linalg_diagonal", TakeLastDiagonal},
      {"mH", SwapLastAxes},
      {"mT", SwapLastAxes},
      {"matrix_H", ReverseAxes},
      {"moveaxis.int", MoveAxes},
      {"moveaxis.intlist", MoveAxes},
      {"movedim.int", MoveAxes},
      {"movedim.intlist", MoveAxes},
      {"narrow", Narrow},
      {"narrow_copy", Narrow},
      {"numpy_T", ReverseAxes},
      {"permute", Permute},
      {"permute_copy", Permute},
      {"ravel", FlattenAxes},
      {"repeat", Repeat},
      {"reshape", View},
      {"reshape_as", ViewAs},
      {"roll", Roll},
      {"rot90", QuarterTurns},
      {"select.int", Select},
      {"select_copy.int", Select},
      {"slice.Tensor", SliceAxis},
      {"slice_copy.Tensor", SliceAxis},
      {"squeeze", RemoveAxes},
      {"squeeze.dim", RemoveAxes},
      {"squeeze.dims", RemoveAxes},
      {"squeeze_copy", RemoveAxes},
      {"squeeze_copy.dim", RemoveAxes},
      {"squeeze_copy.dims", RemoveAxes},
      {"swapaxes", Swap},
      {"swapdims", Swap},
      {"t", ReverseAxes},
      {"t_copy", ReverseAxes},
      {"tile", Repeat},
      {"transpose.int", Swap},
      {"transpose_copy.int", Swap},
      {"unflatten.int", Unflatten},
      {"unfold", Unfold},
      {"unfold_copy", Unfold},
      {"unsqueeze", AddAxis},
      {"unsqueeze_copy", AddAxis},
      {"view", View},
      {"view_as", ViewAs},
      {"view_copy", View},
  };
}

}  // namespace gconv::lower
