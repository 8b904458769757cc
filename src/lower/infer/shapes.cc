// Operators that read, make or change shapes.

#include <algorithm>

#include "lower/infer/rows.h"

namespace gconv::lower::infer {
namespace {

// `input` with new sizes. Its known elements are kept only up to rank 1.
TensorInfo Reshaped(const TensorInfo& input, const Dims& dims) {
  return {input.dtype, dims, dims.size() <= 1 ? input.elements : std::nullopt};
}

std::optional<int64_t> FixedCount(const Dims& dims) {
  const std::optional<Shape> sizes = Fixed(dims);
  return sizes ? CheckedElementCount(*sizes) : std::nullopt;
}

Results Identity(const NodeInfo& node) {
  return {node.Input(0)};
}

Results ShapeOf(const NodeInfo& node) {
  const int64_t rank = node.Rank(0);
  const auto bound = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound(node.Int("start", 0));
  const int64_t end = std::max(start, bound(node.Int("end", rank)));
  const auto first = node.Input(0).dims.begin();
  return {{DType::kInt64, {end - start}, Dims(first + start, first + end)}};
}

// The size that -1 resolves to, given the others.
ir::Dim InferredSize(Dims source, const Dims& others) {
  Dims divisors;
  for (const ir::Dim& dim : others) {
    const auto match = std::ranges::find_if(source, [&](const auto& x) { return Same(x, dim); });
    if (match != source.end()) {
      source.erase(match);
    } else {
      divisors.push_back(dim);
    }
  }
  std::erase(source, ir::Dim(1));
  const std::optional<int64_t> divisor = FixedCount(divisors);
  if (divisor == 1 && source.size() == 1) {
    return source[0];
  }
  const std::optional<int64_t> count = FixedCount(source);
  return count && divisor > 0 ? ir::Dim(*count / *divisor) : ir::Dim();
}

Results Reshape(const NodeInfo& node) {
  const TensorInfo& input = node.Input(0);
  Dims dims = node.Elements(1);
  if (node.Int("allowzero", 0) == 0) {
    for (size_t axis = 0; axis < std::min(dims.size(), input.dims.size()); ++axis) {
      dims[axis] = Fixed(dims[axis]) == 0 ? input.dims[axis] : dims[axis];
    }
  }
  if (const auto open = std::ranges::find(dims, ir::Dim(-1)); open != dims.end()) {
    *open = 1;
    *open = InferredSize(input.dims, dims);
  }
  Require(!Fixed(dims) || !Fixed(input.dims) || FixedCount(dims) == FixedCount(input.dims),
          "it changes the number of elements");
  return {Reshaped(input, dims)};
}

Results Unsqueeze(const NodeInfo& node) {
  const Shape axes = node.ConstantElements(1);
  Dims dims;
  auto next = node.Input(0).dims.begin();
  for (const bool added : AxisMask(axes, node.Rank(0) + std::ssize(axes))) {
    dims.push_back(added ? ir::Dim(1) : *next++);
  }
  return {Reshaped(node.Input(0), dims)};
}

Results Squeeze(const NodeInfo& node) {
  const TensorInfo& input = node.Input(0);
  const std::vector<bool> removed = AxisMask(node.ConstantElements(1), node.Rank(0));
  Dims dims;
  for (size_t axis = 0; axis < removed.size(); ++axis) {
    if (removed[axis]) {
      Require(Fixed(input.dims[axis]).value_or(1) == 1, "the size of an axis is not 1");
    } else {
      dims.push_back(input.dims[axis]);
    }
  }
  return {Reshaped(input, dims)};
}

Results Transpose(const NodeInfo& node) {
  const Shape order = node.Ints("perm");
  Require(order.size() == AxisMask(order, node.Rank(0)).size(), "it must list every axis");
  Dims dims;
  for (const int64_t axis : order) {
    dims.push_back(node.Input(0).dims[Axis(axis, node.Rank(0))]);
  }
  return {{node.Input(0).dtype, dims}};
}

Results Expand(const NodeInfo& node) {
  return {{node.Input(0).dtype, Broadcast(node.Input(0).dims, node.Elements(1))}};
}

Results Tile(const NodeInfo& node) {
  TensorInfo result = LikeInput(node)[0];
  const Dims repeats = node.Elements(1);
  Require(repeats.size() == result.dims.size(), "it needs one count for each axis");
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    if (Fixed(repeats[axis]) != 1) {
      const std::optional<int64_t> size = FixedCount({result.dims[axis], repeats[axis]});
      result.dims[axis] = size ? ir::Dim(*size) : ir::Dim();
    }
  }
  return {result};
}

Results Concat(const NodeInfo& node) {
  TensorInfo result = LikeInput(node)[0];
  const int64_t joined = Axis(node.Int("axis", 0), node.Rank(0));
  for (size_t index = 1; index < node.inputs.size(); ++index) {
    const TensorInfo& part = node.Input(index);
    Require(part.dtype == result.dtype && part.dims.size() == result.dims.size(),
            "its parts differ in dtype or rank");
    for (int64_t axis = 0; axis < node.Rank(0); ++axis) {
      const std::optional<int64_t> a = Fixed(result.dims[axis]);
      const std::optional<int64_t> b = Fixed(part.dims[axis]);
      if (axis == joined) {
        result.dims[axis] = a && b && *a <= kMaxElements ? ir::Dim(*a + *b) : ir::Dim();
      } else if (b) {
        Require(a.value_or(*b) == *b, "its parts differ in size");
        result.dims[axis] = *b;
      }
    }
  }
  const int64_t length = Fixed(result.dims[0]).value_or(INT64_MAX);
  if (result.dtype == DType::kInt64 && result.dims.size() == 1 && length <= 2 * kMaxRank) {
    result.elements.emplace();
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      std::ranges::copy(node.Elements(index), std::back_inserter(*result.elements));
    }
  }
  return {result};
}

Results Split(const NodeInfo& node) {
  const int64_t axis = Axis(node.Int("axis", 0), node.Rank(0));
  const bool known = node.Has(1) && node.Input(1).elements;
  const Dims sizes = known ? node.Elements(1) : Dims(node.result_count);
  Results results;
  for (const ir::Dim& size : sizes) {
    results.push_back(LikeInput(node)[0]);
    results.back().dims[axis] = size;
  }
  return results;
}

Results Range(const NodeInfo& node) {
  Require(node.Rank(0) + node.Rank(1) + node.Rank(2) == 0, "its inputs must be scalars");
  ir::Dim length;
  if (Fixed(node.Elements(0)) == Shape{0} && Fixed(node.Elements(2)) == Shape{1}) {
    length = node.Elements(1)[0];
  }
  return {{node.Input(0).dtype, {Fixed(length).value_or(0) < 0 ? ir::Dim(0) : length}}};
}

}  // namespace

std::vector<Row> ShapeRows() {
  return {
      {"Concat", Concat},       {"Expand", Expand},       {"Identity", Identity},
      {"Range", Range},         {"Reshape", Reshape},     {"Shape", ShapeOf},
      {"Split", Split},         {"Squeeze", Squeeze},     {"Tile", Tile},
      {"Transpose", Transpose}, {"Unsqueeze", Unsqueeze},
  };
}

}  // namespace gconv::lower::infer
