#include <algorithm>
#include <functional>
#include <limits>
#include <vector>

#include "base/error.h"
#include "lower/rearrange.h"
#include "lower/reduce.h"
#include "lower/rules/rules.h"
#include "lower/rules/spatial.h"

namespace gconv::lower {
namespace {

struct Window {
  Shape kernel;
  Shape strides;
  Shape dilations;
  Shape before;
  Shape after;

  Attributes With(const Shape& pads, const Attribute& other) const {
    return {{"kernel_shape", kernel}, {"pads", pads}, {"strides", strides}, other};
  }
};

// Runtimes and opsets disagree on ceil_mode, so it becomes more padding at the end: enough for a
// partial window, but not for one that starts past the input.
Window ReadWindow(Call& call, int64_t count, const Shape& dilations, bool ceil_mode) {
  const Shape kernel = PerAxis(call, 1, "kernel_size", count, 1);
  const Shape padding = PerAxis(call, 3, "padding", count, 0, Shape{0});
  Window window{kernel, PerAxis(call, 2, "stride", count, 1, kernel), dilations, padding, padding};
  for (int64_t i = 0; i < count && ceil_mode; ++i) {
    window.after[i] = std::min(padding[i] + window.strides[i] - 1, dilations[i] * (kernel[i] - 1));
  }
  return window;
}

// onnxruntime requires this, however dilated the kernel is.
bool PadsAreSmallerThanKernel(const Window& window) {
  return std::ranges::equal(window.after, window.kernel, std::less());
}

template <int64_t kCount>
Results MaxPool(Call& call) {
  const Value x = ReadImage(call);
  const Shape dilations = PerAxis(call, 4, "dilation", kCount, 1, Shape{1});
  const Window window = ReadWindow(call, kCount, dilations, call.Flag(5, "ceil_mode", false));
  Value batch = AddBatch(x, kCount);
  Shape pads = JoinPads(window.before, window.after);
  const bool pads_fit = PadsAreSmallerThanKernel(window);
  if (!pads_fit) {
    batch = PadLast(batch, pads, ScalarLike(x, -std::numeric_limits<double>::infinity()));
    pads.assign(pads.size(), 0);
  }
  const Attributes attributes = window.With(pads, {"dilations", dilations});
  if (call.result_count() < 2 || !call.Needs(1) || !pads_fit) {
    return DropBatch(Op("MaxPool", {batch}, attributes), x);
  }
  // ONNX counts positions through the whole batch, and PyTorch within a plane.
  const std::vector<Value> results = Op(2, "MaxPool", {batch}, attributes);
  const Value positions = Remainder(results[1], SizeOf(Flatten(batch, 2), 2));
  return std::vector{DropBatch(results[0], x), DropBatch(positions, x)};
}

template <int64_t kCount>
Results AveragePool(Call& call) {
  const Value x = ReadImage(call);
  const Window window =
      ReadWindow(call, kCount, Shape(kCount, 1), call.Flag(4, "ceil_mode", false));
  const bool counts_padding = call.Flag(5, "count_include_pad", true);
  const auto pool = [&](Value input, const Shape& pads, bool counts_pads) {
    const Attributes attributes = window.With(pads, {"count_include_pad", counts_pads});
    return Cast(DropBatch(Op("AveragePool", {input}, attributes), x), x.dtype());
  };
  const Value batch = AddBatch(x, kCount);
  const Shape pads = JoinPads(window.before, window.after);
  if (call.Has(6, "divisor_override")) {
    double factor = 1 / call.Float(6, "divisor_override");
    for (const int64_t size : window.kernel) {
      factor *= static_cast<double>(size);
    }
    return pool(Upcast(batch) * factor, pads, true);
  }
  if (!counts_padding || window.after == window.before) {
    return pool(batch, pads, counts_padding);
  }
  // The caller's padding counts, and what ceil_mode adds does not.
  Shape added(kCount);
  std::ranges::transform(window.after, window.before, added.begin(), std::minus());
  const Value padded = PadLast(batch, JoinPads(window.before, window.before), ScalarLike(x, 0));
  return pool(padded, JoinPads(Shape(kCount), added), false);
}

// The overlapping bins that adaptive pooling cuts an axis into, as [bins, widest] matrices.
struct Bins {
  Bins(Value size, Value count)
      : starts(Unsqueeze(Iota(count), {1}) * size / count),
        ends(((Unsqueeze(Iota(count), {1}) + 1) * size + count - 1) / count),
        positions(starts + Iota((size + count - 2) / count + 1)) {}

  // A narrow bin repeats its last element.
  Value Take(Value x, int64_t axis) const { return Gather(x, axis, Min(positions, ends - 1)); }

  Value starts;
  Value ends;
  Value positions;
};

std::vector<Value> ReadOutputSizes(Call& call, int64_t count) {
  std::vector<Value> sizes = call.Sizes(1, "output_size");
  const auto is_empty = [](Value size) { return size.AsInt().value_or(1) < 1; };
  if (std::ssize(sizes) != count || call.Self().rank() <= count) {
    Fail(ErrorCode::kBadFile, "the input and output_size must have {} spatial axes", count);
  }
  if (std::ranges::any_of(sizes, is_empty)) {
    Fail(ErrorCode::kUnsupported, "pooling to an empty output is not supported");
  }
  return sizes;
}

bool AreAllOne(const std::vector<Value>& sizes) {
  return std::ranges::all_of(sizes, [](Value size) { return size.AsInt() == 1; });
}

// The kernel of the plain pooling that gives these sizes, or an empty shape if there is none.
Shape EvenKernel(Value x, const std::vector<Value>& sizes) {
  Shape kernel;
  for (int64_t axis = -std::ssize(sizes); const Value size : sizes) {
    const std::optional<int64_t> from = x.size(axis++);
    if (!from || !size.AsInt() || *from % *size.AsInt() != 0) {
      return {};
    }
    kernel.push_back(*from / *size.AsInt());
  }
  return kernel;
}

template <int64_t kCount>
Results AdaptiveAveragePool(Call& call) {
  const Value x = ReadImage(call);
  const std::vector<Value> sizes = ReadOutputSizes(call, kCount);
  Value result = Upcast(x);
  if (AreAllOne(sizes)) {
    return Cast(Mean(result, AxesFrom(x, x.rank() - kCount), true), x.dtype());
  }
  if (const Shape kernel = EvenKernel(x, sizes); !kernel.empty()) {
    const Attributes attributes = {{"kernel_shape", kernel}, {"strides", kernel}};
    return DropBatch(Op("AveragePool", {AddBatch(x, kCount)}, attributes), x);
  }
  for (int64_t axis = x.rank() - kCount; const Value size : sizes) {
    const Bins bins(SizeOf(x, axis), size);
    const Value taken = bins.Take(MoveAxis(result, axis, -1), -1);
    const Value inside = Where(Less(bins.positions, bins.ends), taken, ScalarLike(result, 0));
    const Value widths = Cast(Squeeze(bins.ends - bins.starts, {1}), result.dtype());
    result = MoveAxis(Sum(inside, {-1}, false) / widths, -1, axis++);
  }
  return Cast(result, x.dtype());
}

template <int64_t kCount>
Results AdaptiveMaxPool(Call& call) {
  const Value x = ReadImage(call);
  const std::vector<Value> sizes = ReadOutputSizes(call, kCount);
  const int64_t first = x.rank() - kCount;
  const std::vector<Value> shape = SizesOf(x);
  const std::vector<Value> plane(shape.begin() + first, shape.end());
  Value values = x;
  Value positions = Expand(Reshape(Iota(Product(x.emitter(), plane)), plane), shape);
  // The last axis goes first, so that a tie goes to the earliest position.
  for (int64_t axis = x.rank() - 1; axis >= first; --axis) {
    const Bins bins(shape[axis], sizes[axis - first]);
    const Value taken = bins.Take(values, axis);
    const Attribute within_bin("axis", axis + 1);
    const Value best = Op("ArgMax", {taken}, {within_bin});
    positions = Op("GatherElements", {bins.Take(positions, axis), best}, {within_bin});
    positions = Squeeze(positions, {axis + 1});
    values = Reduce("ReduceMax", taken, {axis + 1}, false);
  }
  return std::vector{values, positions};
}

template <int64_t kCount>
Results MaxUnpool(Call& call) {
  const Value x = ReadImage(call);
  const std::vector<Value> plane = call.Sizes(2, "output_size");
  call.Ignore(3, "stride");
  call.Ignore(4, "padding");
  const Value values = Flatten(x, -kCount);
  std::vector<Value> sizes = SizesOf(values);
  sizes.back() = Product(x.emitter(), plane);
  const Value positions = Flatten(call.Tensor(1, "indices"), -kCount);
  const Inputs inputs = {Expand(ScalarLike(x, 0), sizes), positions, values};
  return SplitAxis(Op("ScatterElements", inputs, {{"axis", -1}}), -1, plane);
}

}  // namespace

std::vector<RuleRow> PoolingRules() {
  return {
      {"_adaptive_avg_pool2d", AdaptiveAveragePool<2>},
      {"_adaptive_avg_pool3d", AdaptiveAveragePool<3>},
      {"adaptive_avg_pool1d", AdaptiveAveragePool<1>},
      {"adaptive_avg_pool2d", AdaptiveAveragePool<2>},
      {"adaptive_avg_pool3d", AdaptiveAveragePool<3>},
      {"adaptive_max_pool1d", AdaptiveMaxPool<1>},
      {"adaptive_max_pool2d", AdaptiveMaxPool<2>},
      {"adaptive_max_pool3d", AdaptiveMaxPool<3>},
      {"avg_pool1d", AveragePool<1>},
      {"avg_pool2d", AveragePool<2>},
      {"avg_pool3d", AveragePool<3>},
      {"max_pool1d", MaxPool<1>},
      {"max_pool1d_with_indices", MaxPool<1>},
      {"max_pool2d", MaxPool<2>},
      {"max_pool2d_with_indices", MaxPool<2>},
      {"max_pool3d", MaxPool<3>},
      {"max_pool3d_with_indices", MaxPool<3>},
      {"max_unpool2d", MaxUnpool<2>},
      {"max_unpool3d", MaxUnpool<3>},
  };
}

}  // namespace gconv::lower
