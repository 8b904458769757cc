#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "base/error.h"
#include "base/ranges.h"
#include "base/text.h"
#include "lower/rearrange.h"
#include "lower/rules/rules.h"
#include "lower/rules/spatial.h"

namespace gconv::lower {
namespace {

using Sizes = std::vector<Value>;

bool AreFixed(const Sizes& sizes) {
  return std::ranges::all_of(sizes, [](Value size) { return size.AsInt().has_value(); });
}

Shape ToShape(const Sizes& fixed) {
  return MapTo<int64_t>(fixed, [&](Value size) { return *size.AsInt(); });
}

// As PerAxis, for an argument that may be symbolic. It is `least` by default.
Sizes SizesPerAxis(Call& call, size_t position, std::string_view name, int64_t count,
                   int64_t least) {
  Sizes sizes = call.Has(position, name) ? call.Sizes(position, name) : Sizes();
  if (AreFixed(sizes)) {
    sizes = IntValues(call.emitter(), PerAxis(call, position, name, count, least, Shape{least}));
  } else if (sizes.size() != 1 && std::ssize(sizes) != count) {
    Fail(ErrorCode::kBadFile, "{} must be {} numbers", name, count);
  }
  return sizes.size() == 1 ? Sizes(count, sizes[0]) : sizes;
}

// The arguments of a convolution. The operators agree on the positions of the first four.
//
// ONNX's convolutions take only floats, and their geometry as literals. Any other is written as a
// matmul of the input's windows.
class Convolution {
 public:
  Convolution(Call& call, size_t dilation_position, size_t groups_position)
      : call_(call),
        input_(call.Tensor(0, "input")),
        weight_(call.Tensor(1, "weight")),
        bias_(call.OptionalTensor(2, "bias")),
        count_(weight_.rank() - 2),
        batch_(AddBatch(input_, count_)),
        strides_(SizesPerAxis(call, 3, "stride", count_, 1)),
        dilations_(SizesPerAxis(call, dilation_position, "dilation", count_, 1)),
        groups_(call.Size(groups_position, "groups", 1)) {}

  // Pads are the amounts before each axis, then those after.
  Sizes EvenPads() const {
    const Sizes padding = SizesPerAxis(call_, 4, "padding", count_, 0);
    return JoinPads(padding, padding);
  }

  // They are spelled out because onnxruntime refuses auto_pad with dilation.
  Sizes NamedPads() const {
    const std::string padding = call_.String(4, "padding", "valid");
    if (padding != "valid" && padding != "same") {
      Fail(ErrorCode::kBadFile, "the padding is {}, and must be valid or same", Quote(padding));
    }
    Sizes pads(2 * count_, Int(call_.emitter(), 0));
    for (int64_t i = 0; i < count_ && padding == "same"; ++i) {
      pads[i] = KernelExtent(i) / 2;
      pads[i + count_] = KernelExtent(i) - pads[i];
    }
    return pads;
  }

  Value Apply(const Sizes& pads) const {
    return DropBatch(
        FitsOnnx(pads) ? ByOnnx("Conv", pads) : ByMatMul(batch_, weight_, pads, strides_), input_);
  }

  Value ApplyTransposed(size_t extra_position) const {
    const Sizes pads = EvenPads();
    const Sizes extra = SizesPerAxis(call_, extra_position, "output_padding", count_, 0);
    // ONNX wants the extra padding below the stride, and PyTorch lets it be below the dilation.
    const bool fits = FitsOnnx(JoinPads(pads, extra)) &&
                      std::ranges::equal(ToShape(extra), ToShape(strides_), std::less());
    return DropBatch(fits ? ByOnnx("ConvTranspose", pads, {{"output_padding", ToShape(extra)}})
                          : TransposedByMatMul(pads, extra),
                     input_);
  }

 private:
  // The distance from a window's first tap to its last.
  Value KernelExtent(int64_t i) const { return dilations_[i] * (SizeOf(weight_, i + 2) - 1); }

  bool FitsOnnx(const Sizes& pads) const {
    return IsFloat(input_.dtype()) && groups_.AsInt() && AreFixed(pads) && AreFixed(strides_) &&
           AreFixed(dilations_);
  }

  Value ByOnnx(std::string_view name, const Sizes& pads, Attributes attributes = {}) const {
    attributes.emplace_back("dilations", ToShape(dilations_));
    attributes.emplace_back("group", *groups_.AsInt());
    attributes.emplace_back("pads", ToShape(pads));
    attributes.emplace_back("strides", ToShape(strides_));
    return Op(name, {batch_, weight_, bias_}, attributes);
  }

  // Splits an axis of channels into the groups, and the channels of each.
  Value Grouped(Value x, int64_t axis) const {
    return SplitAxis(x, axis, {groups_, SizeOf(x, axis) / groups_});
  }

  Value ByMatMul(Value x, Value weight, const Sizes& pads, const Sizes& strides) const {
    x = PadLast(Upcast(x), pads, ScalarLike(Upcast(x), 0));
    // The axes become [batch, channels, taps..., windows...].
    for (int64_t i = 0; i < count_; ++i) {
      x = Windows(x, 2 * i + 2, SizeOf(weight, i + 2), strides[i], dilations_[i]);
      x = MoveAxis(x, 2 * i + 3, i + 2);
    }
    const Sizes sizes = SizesOf(x);
    const Value columns = Grouped(Flatten(Flatten(x, -count_), 1, -2), 1);
    const Value sums = Op("MatMul", {Grouped(Flatten(Upcast(weight), 1), 0), columns});
    const Value result = SplitAxis(Flatten(sums, 1, 2), 2, {sizes.end() - count_, sizes.end()});
    return Cast(bias_ ? result + AlongAxis(Upcast(*bias_), 1, result.rank()) : result,
                input_.dtype());
  }

  // It is the convolution, by the mirrored weight, of the input spread out among zeros.
  Value TransposedByMatMul(Sizes pads, const Sizes& extra) const {
    const Value zero = Int(call_.emitter(), 0);
    Value x = batch_;
    Value weight = Flatten(SwapAxes(Grouped(weight_, 0), 1, 2), 0, 1);
    for (int64_t i = 0; i < count_; ++i) {
      const Value gap = strides_[i] - 1;
      const Value spread = PadLast(Unsqueeze(x, {-1}), {zero, gap}, ScalarLike(x, 0));
      x = Flatten(MoveAxis(spread, -1, i + 3), i + 2, i + 3);
      weight = Slice(weight, i + 2, -1, INT64_MIN, -1);
      pads[i] = KernelExtent(i) - pads[i];
      pads[i + count_] = pads[i] + extra[i] - gap;
    }
    return ByMatMul(x, weight, pads, Sizes(count_, Int(call_.emitter(), 1)));
  }

  Call& call_;
  Value input_;
  Value weight_;
  std::optional<Value> bias_;
  int64_t count_;  // Of spatial axes.
  Value batch_;
  Sizes strides_;
  Sizes dilations_;
  Value groups_;
};

Results Conv(Call& call) {
  const Convolution convolution(call, 5, 6);
  return convolution.Apply(convolution.EvenPads());
}

Results ConvWithNamedPadding(Call& call) {
  const Convolution convolution(call, 5, 6);
  return convolution.Apply(convolution.NamedPads());
}

Results ConvTranspose(Call& call) {
  return Convolution(call, 7, 6).ApplyTransposed(5);
}

Results GeneralConvolution(Call& call) {
  const Convolution convolution(call, 5, 8);
  if (call.Flag(6, "transposed")) {
    return convolution.ApplyTransposed(7);
  }
  call.Ignore(7, "output_padding");
  return convolution.Apply(convolution.EvenPads());
}

// The input is [time, batch, channels], and the weight [taps, channels, features].
Results ConvTimeFirst(Call& call) {
  const int64_t pad = call.Int(3, "pad", 0);
  const Inputs inputs = {Transpose(call.Self(), {1, 2, 0}),
                         Transpose(call.Tensor(1, "weight"), {2, 1, 0}), call.Tensor(2, "bias")};
  return Transpose(Op("Conv", inputs, {{"pads", Shape{pad, pad}}}), {2, 0, 1});
}

}  // namespace

std::vector<RuleRow> ConvolutionRules() {
  return {
      {"conv1d", Conv},
      {"conv1d.padding", ConvWithNamedPadding},
      {"conv2d", Conv},
      {"conv2d.padding", ConvWithNamedPadding},
      {"conv3d", Conv},
      {"conv3d.padding", ConvWithNamedPadding},
      {"conv_tbc", ConvTimeFirst},
      {"conv_transpose1d", ConvTranspose},
      {"conv_transpose2d.input", ConvTranspose},
      {"conv_transpose3d.input", ConvTranspose},
      {"convolution", GeneralConvolution},
  };
}

}  // namespace gconv::lower
