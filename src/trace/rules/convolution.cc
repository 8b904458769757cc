#include "trace/rules/convolution.h"

#include <algorithm>

#include "trace/rules/arguments.h"
#include "trace/rules/idioms.h"
#include "trace/rules/quantized/dequantized.h"
#include "trace/rules/rules.h"
#include "trace/rules/windows.h"

namespace gconv::trace {
namespace {

using prim::SlidingWindow;

Results Convolution(Call& call) {
  return Convolve(call, call.Input(0), call.Input(1));
}

// Turns [..., windows, taps, ...] into one axis, on which each tap is added where it lies. Cut into
// blocks of one stride, that axis takes all the taps that fall into the same block at once.
Value OverlapAdd(Value x, size_t axis, int64_t stride, int64_t dilation) {
  const size_t tap_axis = axis + 1;
  const int64_t taps = x.shape()[tap_axis];
  const int64_t last_block = (taps - 1) * dilation / stride;
  std::optional<Value> sum;
  for (int64_t first = 0; first < taps;) {
    const int64_t block = first * dilation / stride;
    const int64_t offset = first * dilation % stride;
    const int64_t count = std::min(taps - first, (stride - offset + dilation - 1) / dilation);
    Value part = InsertAxis(Slice(x, tap_axis, first, count), tap_axis + 1);
    part = MergeAxes(PadWithZeros(part, tap_axis + 1, 0, count > 1 ? dilation - 1 : 0), tap_axis);
    part = PadWithZeros(part, tap_axis, offset, stride - offset - part.shape()[tap_axis]);
    sum = Plus(PadWithZeros(part, axis, block, last_block - block), sum);
    first += count;
  }
  return MergeAxes(*sum, axis);
}

// Adds [batch, windows..., channels, taps...] into an image whose spatial axes have these sizes.
Value OverlapAdd(Value patches, const SlidingWindow& window, const Shape& sizes) {
  const int64_t rank = std::ssize(sizes);
  Shape order = {0};
  for (int64_t i = 1; i <= rank; ++i) {
    order.insert(order.end(), {i, rank + 1 + i});
  }
  order.push_back(rank + 1);
  Value image = Permute(patches, order);
  for (size_t i = 0; i < sizes.size(); ++i) {
    image = OverlapAdd(image, i + 1, window.strides[i], window.dilations[i]);
    const int64_t before = window.pads_before[i];
    image = PadWithZeros(image, i + 1, -before, before + sizes[i] - image.shape()[i + 1]);
  }
  return MoveAxis(image, sizes.size() + 1, 1);
}

// The spatial shape of a transposed convolution. If that is given rather than the padding, this
// also sets the padding before each axis.
Shape ReadTransposedSizes(Call& call, SlidingWindow& window) {
  const Value x = call.Input(0);
  const size_t rank = window.sizes.size();
  const Shape extra = call.Ints("output_padding").value_or(Shape(rank, 0));
  CheckWindow(x, {window.sizes, window.strides, window.dilations, extra, extra});
  const std::string mode = call.String("auto_pad", "NOTSET");
  const Shape given = call.Ints("output_shape").value_or(Shape());
  if (!given.empty() && given.size() != rank && given.size() != rank + 2) {
    Fail(ErrorCode::kInvalidInput, "{} cannot become {}", ToString(x), gconv::ToString(given));
  }
  Shape sizes(rank);
  for (size_t i = 0; i < rank; ++i) {
    const int64_t extent = Positive(x.shape()[i + 2], "input's size");
    const int64_t full = (extent - 1) * window.strides[i] + SpanOf(window, i) + extra[i];
    if (given.empty() && !mode.starts_with("SAME")) {
      sizes[i] = full - window.pads_before[i] - window.pads_after[i];
      continue;
    }
    sizes[i] = given.empty() ? extent * window.strides[i]
                             : Positive(given[given.size() - rank + i], "output's size");
    const int64_t total = std::max<int64_t>(full - sizes[i], 0);
    window.pads_before[i] = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
  }
  return sizes;
}

// One matmul, with the weight in its stored layout, gives each pixel's patch of the result.
Results ConvTranspose(Call& call) {
  const Value x = call.Input(0);
  const Value weight = call.Input(1);
  SlidingWindow window = ReadConvWindow(call, x, weight);
  const Shape sizes = ReadTransposedSizes(call, window);
  const int64_t groups = call.Int("group", 1);
  if (weight.shape()[0] != x.shape()[1]) {
    Fail(ErrorCode::kInvalidInput, "cannot convolve {} with {}", ToString(x), ToString(weight));
  }

  const Value pixels = MoveAxis(x, 1, x.rank() - 1);
  Shape shape(pixels.shape().begin(), pixels.shape().end() - 1);
  const Value rows = Reshape(pixels, {ElementCount(shape), x.shape()[1]});
  const Value left = Permute(SplitAxis(rows, 1, groups), {1, 0, 2});
  const int64_t patch = ElementCount(std::span(weight.shape()).subspan(1));
  const Value right = SplitAxis(Reshape(weight, {x.shape()[1], patch}), 0, groups);
  const bool depthwise = left.shape()[2] == 1;
  const Value products = depthwise ? Widen(left) * Widen(right) : Widen(MatMul(left, right));

  shape.push_back(ZerosLike(x, {groups, weight.shape()[1]}).count());
  shape.insert(shape.end(), window.sizes.begin(), window.sizes.end());
  const Value image = OverlapAdd(Reshape(Permute(products, {1, 0, 2}), shape), window, sizes);
  return Cast(WithChannelBias(image, call.Optional(2)), x.dtype());
}

Results ColumnsToImage(Call& call) {
  const Value x = Widen(WithRank(call.Input(0), 3));
  const Shape sizes = call.KnownInts(1);
  const Shape block = call.KnownInts(2);
  const int64_t channels = x.shape()[1] / Positive(CheckedElementCount(block).value_or(0), "block");
  Shape shape = {x.shape()[0], channels};
  shape.insert(shape.end(), sizes.begin(), sizes.end());
  const Value blank = ZerosLike(x, shape);
  const SlidingWindow window = ReadWindow(call, blank, block);

  shape = MoveAxis(Pool(blank, window, Reduction::kSum), 1, blank.rank() - 1).shape();
  shape.insert(shape.end(), block.begin(), block.end());
  const Value windows = WithShape(x, {shape[0], channels * ElementCount(block), x.shape()[2]});
  return Cast(OverlapAdd(Reshape(Permute(windows, {0, 2, 1}), shape), window, sizes),
              call.Input(0).dtype());
}

}  // namespace

Value Convolve(Call& call, Value image, Value weight) {
  const SlidingWindow window = ReadConvWindow(call, image, weight);
  return WithChannelBias(ConvOnLevels(image, weight, window, call.Int("group", 1)),
                         call.Optional(2));
}

Value WithChannelBias(Value image, std::optional<Value> bias) {
  if (!bias) {
    return image;
  }
  return image +
         AlongAxis(Cast(Reshape(*bias, {image.shape()[1]}), image.dtype()), 1, image.rank());
}

const RuleTable kConvolutionRules = {
    {"Col2Im", ColumnsToImage},
    {"Conv", Convolution},
    {"ConvTranspose", ConvTranspose},
};

}  // namespace gconv::trace
