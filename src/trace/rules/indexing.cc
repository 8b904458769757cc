// Operators that pick elements by position.

#include <algorithm>
#include <array>
#include <utility>

#include "trace/rules/arguments.h"
#include "trace/rules/idioms.h"
#include "trace/rules/quantized/dequantized.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

using prim::expr::FirstAxes;
using prim::expr::Integer;

Value SliceAxis(Value x, size_t axis, int64_t start, int64_t end, int64_t step) {
  if (step == 0) {
    Fail(ErrorCode::kInvalidInput, "a slice's step is 0");
  }
  const int64_t extent = x.shape()[axis];
  const int64_t last = step > 0 ? extent : extent - 1;
  const auto bound = [&](int64_t position, int64_t lowest) {
    return std::min(std::max(position < 0 ? position + extent : position, lowest), last);
  };
  start = bound(start, 0);
  end = bound(end, step > 0 ? 0 : -1);
  step = std::clamp(step, -kMaxElements, kMaxElements);
  const int64_t distance = step > 0 ? end - start : start - end;
  return Slice(x, axis, start, distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0, step);
}

Results SliceOf(Call& call) {
  Value x = call.Input(0);
  const Shape starts = Required(call.IntsOrInput("starts", 10, 1), "starts");
  const Shape ends = Required(call.IntsOrInput("ends", 10, 2), "ends");
  const size_t count = starts.size();
  const auto axes = Axes(call.IntsOrInput("axes", 10, 3).value_or(FirstAxes(count)), x.rank());
  const Shape steps = call.Optional(4) ? call.KnownInts(4) : Shape(count, 1);
  if (ends.size() != count || axes.size() != count || steps.size() != count) {
    Fail(ErrorCode::kInvalidInput, "its starts, ends, axes and steps differ in number");
  }
  for (size_t i = 0; i < count; ++i) {
    x = SliceAxis(x, axes[i], starts[i], ends[i], steps[i]);
  }
  return x;
}

Results Gather(Call& call) {
  const size_t axis = Axis(call.Int("axis", 0), call.Input(0).rank());
  const std::optional<Value> rows =
      axis == 0 ? TakeDequantizedRows(call.Input(0), call.Input(1)) : std::nullopt;
  return rows ? *rows : Take(call.Input(0), call.Input(1), axis);
}

Results GatherElements(Call& call) {
  return TakeAlong(call.Input(0), call.Input(1), Axis(call.Int("axis", 0), call.Input(0).rank()));
}

// The first input with the axes that the second indexes merged, and the indices along that axis.
std::pair<Value, Value> MergeIndexedAxes(Call& call) {
  const Value x = call.Input(0);
  const Value indices = call.Input(1);
  const size_t last = Axis(-1, indices.rank());
  const size_t batch = Axis(call.Int("batch_dims", 0), indices.rank());
  const size_t indexed = batch + indices.shape()[last];
  const std::span shape = x.shape();
  if (indexed > x.rank() || indexed == batch ||
      !std::ranges::equal(shape.first(batch), std::span(indices.shape()).first(batch))) {
    Fail(ErrorCode::kInvalidInput, "{} cannot index {}", ToString(indices), ToString(x));
  }
  Value flat = Integer(call.builder(), 0);
  for (size_t axis = 0; axis < indexed; ++axis) {
    const auto column = static_cast<int64_t>(axis - batch);
    flat = flat * Integer(call.builder(), shape[axis]) +
           (axis < batch ? Positions(call.builder(), indices.shape(), axis)
                         : CheckIndices(Slice(indices, last, column, 1), shape[axis]));
  }
  Shape rows = {ElementCount(shape.first(indexed))};
  std::ranges::copy(shape.subspan(indexed), std::back_inserter(rows));
  return {Reshape(x, rows), Reshape(flat, {flat.shape().begin(), flat.shape().end() - 1})};
}

Results GatherNd(Call& call) {
  const auto [rows, indices] = MergeIndexedAxes(call);
  return Take(rows, indices, 0);
}

std::optional<Reduction> ReadReduction(Call& call) {
  constexpr auto kReductions = std::to_array<Choice<std::optional<Reduction>>>({
      {"none", std::nullopt},
      {"add", Reduction::kSum},
      {"mul", Reduction::kProduct},
      {"min", Reduction::kMin},
      {"max", Reduction::kMax},
  });
  return Choose(call, "reduction", "none", kReductions);
}

Results ScatterElements(Call& call) {
  const Value x = call.Input(0);
  const Value positions = PositionsAlong(x, call.Input(1), Axis(call.Int("axis", 0), x.rank()));
  return Reshape(Put(Reshape(x, {x.count()}), positions, call.Input(2), ReadReduction(call)),
                 x.shape());
}

// Exporters move the indexed axes to the front, and back afterwards. This writes into the tensor
// from before that, so that nothing is moved, and a KV cache can be written in place.
Results ScatterNd(Call& call) {
  const Value x = call.Input(0);
  const Value indices = call.Input(1);
  const Value updates = WithShape(call.Input(2), GatherNd(call).values()[0].shape());
  if (call.Has("batch_dims")) {
    Fail(ErrorCode::kUnsupported, "gconv does not support its attribute batch_dims");
  }
  const auto depth = static_cast<size_t>(indices.shape().back());
  const auto [source, order] = StripPermute(x);
  size_t outer = x.rank();  // The axes from here on are neither moved nor indexed.
  while (outer > depth && std::cmp_equal(order[outer - 1], outer - 1)) {
    --outer;
  }
  const auto split = source.shape().begin() + static_cast<int64_t>(outer);
  const Shape strides = ContiguousStrides({source.shape().begin(), split});
  const size_t last = indices.rank() - 1;
  const Shape points(updates.shape().begin(),
                     updates.shape().end() - (source.shape().end() - split));
  Value rows = Integer(call.builder(), 0);
  for (size_t axis = 0; axis < outer; ++axis) {
    Value position = axis < depth ? Pick(indices, last, static_cast<int64_t>(axis))
                                  : Positions(call.builder(), points, last + axis - depth);
    while (position.rank() < points.size()) {
      position = InsertAxis(position, position.rank());
    }
    position = axis < depth ? CheckIndices(position, x.shape()[axis]) : position;
    rows = rows + position * Integer(call.builder(), strides[order[axis]]);
  }
  Shape shape = {ElementCount(std::span(source.shape()).first(outer))};
  shape.insert(shape.end(), split, source.shape().end());
  const Value written = Put(Reshape(source, shape), rows, updates, ReadReduction(call));
  return Permute(Reshape(written, source.shape()), order);
}

Results TensorScatter(Call& call) {
  constexpr auto kWraps = std::to_array<Choice<bool>>({{"linear", false}, {"circular", true}});
  const Value cache = call.Input(0);
  const Value update = WithRank(call.Input(1), cache.rank());
  const size_t axis = Axis(call.Int("axis", -2), cache.rank());
  if (axis == 0 || update.shape()[axis] > cache.shape()[axis]) {
    Fail(ErrorCode::kInvalidInput, "cannot write {} into axis {} of {}", ToString(update), axis,
         ToString(cache));
  }
  Value positions = Iota(call.builder(), update.shape()[axis]);
  if (const std::optional<Value> starts = call.Optional(2)) {
    positions = positions + AlongAxis(*starts, 0, axis + 1);
  }
  if (Choose(call, "mode", "linear", kWraps)) {
    const int64_t size = cache.shape()[axis];
    positions =
        CheckIndices(Apply(ElementwiseOp::kRem, {positions, IntegerLike(positions, size)}), size);
  }
  return WriteAlong(cache, update, positions, axis);
}

Results Trilu(Call& call) {
  const Value x = call.Input(0);
  const Value diagonal = Positions(call.builder(), x.shape(), Axis(-1, x.rank())) -
                         Positions(call.builder(), x.shape(), Axis(-2, x.rank()));
  const Value edge = Reshape(call.Optional(1).value_or(Integer(call.builder(), 0)), {});
  const Value outside = call.Flag("upper", true) ? Less(diagonal, edge) : Less(edge, diagonal);
  return Select(outside, ScalarLike(x, 0), x);
}

}  // namespace

const RuleTable kIndexingRules = {
    {"Gather", Gather},           {"GatherElements", GatherElements},   {"GatherND", GatherNd},
    {"Scatter", ScatterElements}, {"ScatterElements", ScatterElements}, {"ScatterND", ScatterNd},
    {"Slice", SliceOf},           {"TensorScatter", TensorScatter},     {"Trilu", Trilu},
};

}  // namespace gconv::trace
