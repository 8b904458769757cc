// Operators that pick, place or reduce elements.

#include <algorithm>
#include <array>
#include <numeric>

#include "lower/infer/rows.h"

namespace gconv::infer {
namespace {

// The axes that input `index` lists, or else the first `count`.
Shape AxesOrFirst(const Query& query, size_t index, size_t count) {
  Shape axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return query.Has(index) ? query.Known(index) : axes;
}

ir::Dim SliceLength(const ir::Dim& dim, const ir::Dim& from, const ir::Dim& to, int64_t step) {
  Require(step != 0 && step != INT64_MIN, "its step is out of range");
  const std::optional<Shape> fixed = Fixed(Dims{dim, from, to});
  if (!fixed) {
    return {};
  }
  const int64_t size = (*fixed)[0];
  if (size == 0) {
    return 0;
  }
  const int64_t backward = step < 0 ? 1 : 0;
  const auto bound = [&](int64_t index, int64_t lowest) {
    return std::clamp(index < 0 ? index + size : index, lowest, size - backward);
  };
  const int64_t span = (bound((*fixed)[2], -backward) - bound((*fixed)[1], 0)) * (1 - 2 * backward);
  return span <= 0 ? 0 : (span - 1) / std::abs(step) + 1;
}

Results Slice(const Query& query) {
  Facts result = LikeInput(query)[0];
  const Dims starts = query.Elements(1);
  const Dims ends = query.Elements(2);
  const Shape axes = AxesOrFirst(query, 3, starts.size());
  const Dims steps = query.Has(4) ? query.Elements(4) : Dims(starts.size(), 1);
  Require(ends.size() == axes.size() && starts.size() == axes.size() && steps.size() == axes.size(),
          "its lists differ in length");
  for (size_t i = 0; i < axes.size(); ++i) {
    ir::Dim& dim = result.dims[Axis(axes[i], query.Rank(0))];
    dim = Fixed(steps[i]) ? SliceLength(dim, starts[i], ends[i], *Fixed(steps[i])) : ir::Dim();
  }
  return {result};
}

bool IsModest(int64_t number) {
  return number >= -kMaxElements && number <= kMaxElements;
}

Results Pad(const Query& query) {
  Facts result = LikeInput(query)[0];
  const Dims pads = query.Elements(1);
  const Shape axes = AxesOrFirst(query, 3, result.dims.size());
  Require(pads.size() == 2 * axes.size(), "it needs two pads for each axis");
  for (size_t i = 0; i < axes.size(); ++i) {
    ir::Dim& dim = result.dims[Axis(axes[i], query.Rank(0))];
    const Dims sides = {pads[i], pads[i + axes.size()]};
    if (Fixed(sides) == Shape{0, 0}) {
      continue;
    }
    const std::optional<Shape> terms = Fixed(Dims{dim, sides[0], sides[1]});
    Require(!terms || std::ranges::all_of(*terms, IsModest), "a pad is too large");
    dim = terms ? ir::Dim(std::reduce(terms->begin(), terms->end())) : ir::Dim();
  }
  return {result};
}

Results Gather(const Query& query) {
  const Facts& data = query.Input(0);
  const Facts& indices = query.Input(1);
  Facts result = LikeInput(query)[0];
  const auto axis = result.dims.begin() + Axis(query.Int("axis", 0), query.Rank(0));
  result.dims.insert(result.dims.erase(axis), indices.dims.begin(), indices.dims.end());
  if (data.elements && indices.elements && Fixed(*indices.elements)) {
    result.elements.emplace();
    for (const int64_t index : query.Known(1)) {
      const int64_t length = std::ssize(*data.elements);
      const bool valid = index >= -length && index < length;
      result.elements->push_back(valid ? (*data.elements)[Axis(index, length)] : ir::Dim());
    }
  }
  return {result};
}

Results GatherElements(const Query& query) {
  Require(query.Rank(0) == query.Rank(1), "its indices must have the rank of its data");
  return {{query.Input(0).dtype, query.Input(1).dims}};
}

Results GatherND(const Query& query) {
  const Facts& data = query.Input(0);
  Dims dims = query.Input(1).dims;
  Require(!dims.empty() && Fixed(dims.back()), "the length of an index must be fixed");
  const int64_t used = *Fixed(dims.back()) + query.Int("batch_dims", 0);
  Require(used <= query.Rank(0), "it indexes too many axes");
  dims.pop_back();
  dims.insert(dims.end(), data.dims.begin() + used, data.dims.end());
  return {{data.dtype, dims}};
}

Results NonZero(const Query& query) {
  return {{DType::kInt64, {query.Rank(0), ir::Dim()}}};
}

Results TopK(const Query& query) {
  Dims dims = query.Input(0).dims;
  Require(query.Elements(1).size() == 1, "it takes one count");
  dims[Axis(query.Int("axis", -1), query.Rank(0))] = query.Elements(1)[0];
  return {{query.Input(0).dtype, dims}, {DType::kInt64, dims}};
}

Dims Reduced(const Query& query, const Shape& axes) {
  const std::vector<bool> reduced = AxisMask(axes, query.Rank(0));
  Dims dims;
  for (size_t axis = 0; axis < reduced.size(); ++axis) {
    if (!reduced[axis]) {
      dims.push_back(query.Input(0).dims[axis]);
    } else if (query.Int("keepdims", 1) != 0) {
      dims.emplace_back(1);
    }
  }
  return dims;
}

Results Reduce(const Query& query) {
  Shape axes = query.Has(1) ? query.Known(1) : Shape();
  if (axes.empty() && query.Int("noop_with_empty_axes", 0) == 0) {
    axes.resize(query.Rank(0));
    std::iota(axes.begin(), axes.end(), 0);
  }
  return {{query.Input(0).dtype, Reduced(query, axes)}};
}

Results ArgReduce(const Query& query) {
  return {{DType::kInt64, Reduced(query, {query.Int("axis", 0)})}};
}

constexpr auto kRows = std::to_array<Row>({
    {"ArgMax", ArgReduce},
    {"ArgMin", ArgReduce},
    {"CumSum", LikeInput},
    {"Gather", Gather},
    {"GatherElements", GatherElements},
    {"GatherND", GatherND},
    {"NonZero", NonZero},
    {"Pad", Pad},
    {"ReduceL2", Reduce},
    {"ReduceMax", Reduce},
    {"ReduceMean", Reduce},
    {"ReduceMin", Reduce},
    {"ReduceProd", Reduce},
    {"ReduceSum", Reduce},
    {"ScatterElements", LikeInput},
    {"ScatterND", LikeInput},
    {"Slice", Slice},
    {"TopK", TopK},
    {"Trilu", LikeInput},
});

}  // namespace

std::span<const Row> SelectionRows() {
  return kRows;
}

}  // namespace gconv::infer
