// The layers of neural networks.

#include <algorithm>

#include "lower/infer/rows.h"

namespace gconv::lower::infer {
namespace {

Results MatMul(const NodeInfo& node) {
  Dims a = node.Input(0).dims;
  Dims b = node.Input(1).dims;
  Require(!a.empty() && !b.empty(), "an operand has rank 0");
  Require(node.Input(0).dtype == node.Input(1).dtype, "its operands differ in dtype");
  Dims matrix;
  if (a.size() > 1) {
    matrix.push_back(a[a.size() - 2]);
  }
  if (b.size() > 1) {
    matrix.push_back(b.back());
  }
  a.resize(std::max<size_t>(a.size(), 2) - 2);
  b.resize(std::max<size_t>(b.size(), 2) - 2);
  Dims dims = Broadcast(a, b);
  dims.insert(dims.end(), matrix.begin(), matrix.end());
  return {{node.Input(0).dtype, dims}};
}

Results Gemm(const NodeInfo& node) {
  Require(node.Rank(0) == 2 && node.Rank(1) == 2, "its operands must be matrices");
  return {{node.Input(0).dtype,
           {node.Input(0).dims[node.Int("transA", 0) != 0 ? 1 : 0],
            node.Input(1).dims[node.Int("transB", 0) != 0 ? 0 : 1]}}};
}

// The first input's batch and channels, with every spatial size set to `size`.
TensorInfo WithSpatial(const NodeInfo& node, const ir::Dim& size) {
  Require(node.Rank(0) >= 3, "its input has no spatial axis");
  TensorInfo result = LikeInput(node)[0];
  std::fill(result.dims.begin() + 2, result.dims.end(), size);
  return result;
}

// An attribute with `each` numbers for each spatial axis, small enough to multiply.
Shape PerAxis(const NodeInfo& node, std::string_view name, int64_t least, int64_t each = 1) {
  const int64_t count = each * (node.Rank(0) - 2);
  const Shape numbers = node.Ints(name, Shape(count, least));
  const auto in_range = [&](int64_t number) { return number >= least && number <= INT32_MAX; };
  if (std::ssize(numbers) != count || !std::ranges::all_of(numbers, in_range)) {
    Fail(ErrorCode::kBadFile, "its {} are {}", name, ToString(numbers));
  }
  return numbers;
}

TensorInfo Windows(const NodeInfo& node, const Dims& kernel) {
  TensorInfo result = WithSpatial(node, {});
  const Shape strides = PerAxis(node, "strides", 1);
  const Shape dilations = PerAxis(node, "dilations", 1);
  const Shape pads = PerAxis(node, "pads", 0, 2);
  Require(kernel.size() == strides.size(), "its kernel has the wrong rank");
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    const std::optional<int64_t> size = Fixed(node.Input(0).dims[axis + 2]);
    const int64_t kernel_size = Fixed(kernel[axis]).value_or(0);
    if (!size || kernel_size < 1 || kernel_size > INT32_MAX || !node.String("auto_pad").empty()) {
      continue;
    }
    const int64_t room =
        *size + pads[axis] + pads[axis + kernel.size()] - (kernel_size - 1) * dilations[axis] - 1;
    // Opsets disagree on a last window that starts in the padding.
    if (node.Int("ceil_mode", 0) == 0 || room % strides[axis] == 0) {
      Require(room >= 0, "its kernel is larger than its input");
      result.dims[axis + 2] = room / strides[axis] + 1;
    }
  }
  return result;
}

const Dims& WeightDims(const NodeInfo& node) {
  Require(node.Rank(0) >= 3 && node.Rank(1) == node.Rank(0), "its weight has the wrong rank");
  Require(node.Input(0).dtype == node.Input(1).dtype, "its operands differ in dtype");
  return node.Input(1).dims;
}

Results Conv(const NodeInfo& node) {
  const Dims& weight = WeightDims(node);
  TensorInfo result = Windows(node, Dims(weight.begin() + 2, weight.end()));
  result.dims[1] = weight[0];
  return {result};
}

Results ConvTranspose(const NodeInfo& node) {
  const Dims& weight = WeightDims(node);
  TensorInfo result = WithSpatial(node, {});
  result.dims[1] = node.Int("group", 1) == 1 ? weight[1] : ir::Dim();
  return {result};
}

Results Pool(const NodeInfo& node) {
  const Shape kernel = node.Ints("kernel_shape");
  const TensorInfo result = Windows(node, Dims(kernel.begin(), kernel.end()));
  return {result, {DType::kInt64, result.dims}};
}

Results LayerNormalization(const NodeInfo& node) {
  TensorInfo statistic{static_cast<DType>(node.Int("stash_type", 1)), node.Input(0).dims};
  const int64_t first = Axis(node.Int("axis", -1), node.Rank(0));
  std::fill(statistic.dims.begin() + first, statistic.dims.end(), 1);
  return {LikeInput(node)[0], statistic, statistic};
}

Results GridSample(const NodeInfo& node) {
  TensorInfo result = WithSpatial(node, {});
  Require(node.Rank(1) == node.Rank(0), "its grid has the wrong rank");
  const Dims& grid = node.Input(1).dims;
  std::copy(grid.begin() + 1, grid.end() - 1, result.dims.begin() + 2);
  return {result};
}

}  // namespace

std::vector<Row> LayerRows() {
  return {
      {"AveragePool", Pool},
      {"BatchNormalization", LikeInput},
      {"Conv", Conv},
      {"ConvTranspose", ConvTranspose},
      {"Gemm", Gemm},
      {"GridSample", GridSample},
      {"LayerNormalization", LayerNormalization},
      {"LogSoftmax", LikeInput},
      {"MatMul", MatMul},
      {"MaxPool", Pool},
      {"Softmax", LikeInput},
  };
}

}  // namespace gconv::lower::infer
