// The layers of neural networks.

#include <algorithm>
#include <array>

#include "lower/infer/rows.h"

namespace gconv::infer {
namespace {

Results MatMul(const Query& query) {
  Dims a = query.Input(0).dims;
  Dims b = query.Input(1).dims;
  Require(!a.empty() && !b.empty(), "an operand has rank 0");
  Require(query.Input(0).dtype == query.Input(1).dtype, "its operands differ in dtype");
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
  return {{query.Input(0).dtype, dims}};
}

Results Gemm(const Query& query) {
  Require(query.Rank(0) == 2 && query.Rank(1) == 2, "its operands must be matrices");
  return {{query.Input(0).dtype,
           {query.Input(0).dims[query.Int("transA", 0) != 0 ? 1 : 0],
            query.Input(1).dims[query.Int("transB", 0) != 0 ? 0 : 1]}}};
}

// The first input's batch and channels, with every spatial size set to `size`.
Facts WithSpatial(const Query& query, const ir::Dim& size) {
  Require(query.Rank(0) >= 3, "its input has no spatial axis");
  Facts result = LikeInput(query)[0];
  std::fill(result.dims.begin() + 2, result.dims.end(), size);
  return result;
}

// An attribute with `each` numbers for each spatial axis, small enough to multiply.
Shape PerAxis(const Query& query, std::string_view name, int64_t least, int64_t each = 1) {
  const int64_t count = each * (query.Rank(0) - 2);
  const Shape numbers = query.Ints(name, Shape(count, least));
  const auto in_range = [&](int64_t number) { return number >= least && number <= INT32_MAX; };
  if (std::ssize(numbers) != count || !std::ranges::all_of(numbers, in_range)) {
    Fail(ErrorCode::kBadFile, "its {} are {}", name, ToString(numbers));
  }
  return numbers;
}

Facts Windows(const Query& query, const Dims& kernel) {
  Facts result = WithSpatial(query, {});
  const Shape strides = PerAxis(query, "strides", 1);
  const Shape dilations = PerAxis(query, "dilations", 1);
  const Shape pads = PerAxis(query, "pads", 0, 2);
  Require(kernel.size() == strides.size(), "its kernel has the wrong rank");
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    const std::optional<int64_t> size = Fixed(query.Input(0).dims[axis + 2]);
    const int64_t taps = Fixed(kernel[axis]).value_or(0);
    if (!size || taps < 1 || taps > INT32_MAX || !query.String("auto_pad").empty()) {
      continue;
    }
    const int64_t room =
        *size + pads[axis] + pads[axis + kernel.size()] - (taps - 1) * dilations[axis] - 1;
    // Opsets disagree on a last window that starts in the padding.
    if (query.Int("ceil_mode", 0) == 0 || room % strides[axis] == 0) {
      Require(room >= 0, "its kernel is larger than its input");
      result.dims[axis + 2] = room / strides[axis] + 1;
    }
  }
  return result;
}

const Dims& WeightDims(const Query& query) {
  Require(query.Rank(0) >= 3 && query.Rank(1) == query.Rank(0), "its weight has the wrong rank");
  Require(query.Input(0).dtype == query.Input(1).dtype, "its operands differ in dtype");
  return query.Input(1).dims;
}

Results Conv(const Query& query) {
  const Dims& weight = WeightDims(query);
  Facts result = Windows(query, Dims(weight.begin() + 2, weight.end()));
  result.dims[1] = weight[0];
  return {result};
}

Results ConvTranspose(const Query& query) {
  const Dims& weight = WeightDims(query);
  Facts result = WithSpatial(query, {});
  result.dims[1] = query.Int("group", 1) == 1 ? weight[1] : ir::Dim();
  return {result};
}

Results Pool(const Query& query) {
  const Shape kernel = query.Ints("kernel_shape");
  const Facts result = Windows(query, Dims(kernel.begin(), kernel.end()));
  return {result, {DType::kInt64, result.dims}};
}

Results LayerNormalization(const Query& query) {
  Facts statistic{static_cast<DType>(query.Int("stash_type", 1)), query.Input(0).dims};
  const int64_t first = Axis(query.Int("axis", -1), query.Rank(0));
  std::fill(statistic.dims.begin() + first, statistic.dims.end(), 1);
  return {LikeInput(query)[0], statistic, statistic};
}

Results GridSample(const Query& query) {
  Facts result = WithSpatial(query, {});
  Require(query.Rank(1) == query.Rank(0), "its grid has the wrong rank");
  const Dims& grid = query.Input(1).dims;
  std::copy(grid.begin() + 1, grid.end() - 1, result.dims.begin() + 2);
  return {result};
}

constexpr auto kRows = std::to_array<Row>({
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
});

}  // namespace

std::span<const Row> LayerRows() {
  return kRows;
}

}  // namespace gconv::infer
