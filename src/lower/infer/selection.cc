// Operators that pick, place or reduce elements.

#include <algorithm>
#include <numeric>

#include "lower/infer/rows.h"

namespace gconv::lower::infer {
namespace {

// The axes that input `index` lists, or else the first `count`.
Shape AxesOrFirst(const NodeInfo& node, size_t index, int64_t count) {
  return node.Has(index) ? node.ConstantElements(index) : AxisRange(0, count);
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

Results Slice(const NodeInfo& node) {
  TensorInfo result = LikeInput(node)[0];
  const Dims starts = node.Elements(1);
  const Dims ends = node.Elements(2);
  const Shape axes = AxesOrFirst(node, 3, std::ssize(starts));
  const Dims steps = node.Has(4) ? node.Elements(4) : Dims(starts.size(), 1);
  Require(ends.size() == axes.size() && starts.size() == axes.size() && steps.size() == axes.size(),
          "its lists differ in length");
  for (size_t i = 0; i < axes.size(); ++i) {
    ir::Dim& dim = result.dims[Axis(axes[i], node.Rank(0))];
    dim = Fixed(steps[i]) ? SliceLength(dim, starts[i], ends[i], *Fixed(steps[i])) : ir::Dim();
  }
  return {result};
}

bool IsWithinLimit(int64_t number) {
  return number >= -kMaxElements && number <= kMaxElements;
}

Results Pad(const NodeInfo& node) {
  TensorInfo result = LikeInput(node)[0];
  const Dims pads = node.Elements(1);
  const Shape axes = AxesOrFirst(node, 3, node.Rank(0));
  Require(pads.size() == 2 * axes.size(), "it needs two pads for each axis");
  for (size_t i = 0; i < axes.size(); ++i) {
    ir::Dim& dim = result.dims[Axis(axes[i], node.Rank(0))];
    const Dims sides = {pads[i], pads[i + axes.size()]};
    if (Fixed(sides) == Shape{0, 0}) {
      continue;
    }
    const std::optional<Shape> terms = Fixed(Dims{dim, sides[0], sides[1]});
    Require(!terms || std::ranges::all_of(*terms, IsWithinLimit), "a pad is too large");
    dim = terms ? ir::Dim(std::reduce(terms->begin(), terms->end())) : ir::Dim();
  }
  return {result};
}

Results Gather(const NodeInfo& node) {
  const TensorInfo& data = node.Input(0);
  const TensorInfo& indices = node.Input(1);
  TensorInfo result = LikeInput(node)[0];
  const auto axis = result.dims.begin() + Axis(node.Int("axis", 0), node.Rank(0));
  result.dims.insert(result.dims.erase(axis), indices.dims.begin(), indices.dims.end());
  if (data.elements && indices.elements && Fixed(*indices.elements)) {
    result.elements.emplace();
    for (const int64_t index : node.ConstantElements(1)) {
      const int64_t length = std::ssize(*data.elements);
      const bool valid = index >= -length && index < length;
      result.elements->push_back(valid ? (*data.elements)[Axis(index, length)] : ir::Dim());
    }
  }
  return {result};
}

Results GatherElements(const NodeInfo& node) {
  Require(node.Rank(0) == node.Rank(1), "its indices must have the rank of its data");
  return {{node.Input(0).dtype, node.Input(1).dims}};
}

Results GatherND(const NodeInfo& node) {
  const TensorInfo& data = node.Input(0);
  Dims dims = node.Input(1).dims;
  Require(!dims.empty() && Fixed(dims.back()), "the length of an index must be fixed");
  const int64_t used = *Fixed(dims.back()) + node.Int("batch_dims", 0);
  Require(used <= node.Rank(0), "it indexes too many axes");
  dims.pop_back();
  dims.insert(dims.end(), data.dims.begin() + used, data.dims.end());
  return {{data.dtype, dims}};
}

Results NonZero(const NodeInfo& node) {
  return {{DType::kInt64, {node.Rank(0), ir::Dim()}}};
}

Results TopK(const NodeInfo& node) {
  Dims dims = node.Input(0).dims;
  Require(node.Elements(1).size() == 1, "it takes one count");
  dims[Axis(node.Int("axis", -1), node.Rank(0))] = node.Elements(1)[0];
  return {{node.Input(0).dtype, dims}, {DType::kInt64, dims}};
}

Dims Reduced(const NodeInfo& node, const Shape& axes) {
  const std::vector<bool> reduced = AxisMask(axes, node.Rank(0));
  Dims dims;
  for (size_t axis = 0; axis < reduced.size(); ++axis) {
    if (!reduced[axis]) {
      dims.push_back(node.Input(0).dims[axis]);
    } else if (node.Int("keepdims", 1) != 0) {
      dims.emplace_back(1);
    }
  }
  return dims;
}

Results Reduce(const NodeInfo& node) {
  Shape axes = node.Has(1) ? node.ConstantElements(1) : Shape();
  if (axes.empty() && node.Int("noop_with_empty_axes", 0) == 0) {
    axes = AxisRange(0, node.Rank(0));
  }
  return {{node.Input(0).dtype, Reduced(node, axes)}};
}

Results ArgReduce(const NodeInfo& node) {
  return {{DType::kInt64, Reduced(node, {node.Int("axis", 0)})}};
}

}  // namespace

std::vector<Row> SelectionRows() {
  return {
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
  };
}

}  // namespace gconv::lower::infer
