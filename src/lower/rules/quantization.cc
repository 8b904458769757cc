// Fake quantisation: numbers are rounded to a grid, and stay floats.

#include <vector>

#include "lower/rearrange.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

// `position` is that of quant_min. PyTorch multiplies by the inverse of the scale, in f32.
Value OnGrid(Call& call, size_t position, Value scale, Value zero_point) {
  const Value x = Upcast(call.Self());
  scale = Cast(scale, DType::kFloat32);
  const Value scaled = x * Cast(1 / scale, x.dtype());
  const Value zero = Cast(zero_point, x.dtype());
  const Value level =
      IsFloat(zero_point.dtype()) ? Op("Round", {scaled + zero}) : Op("Round", {scaled}) + zero;
  const Value low = ScalarLike(x, call.Float(position, "quant_min"));
  const Value high = ScalarLike(x, call.Float(position + 1, "quant_max"));
  const Value clamped = Where(Less(low, level), Min(level, high), low);
  return Cast((clamped - zero) * Cast(scale, x.dtype()), call.Self().dtype());
}

Results FakeQuantizeTensor(Call& call) {
  return OnGrid(call, 3, Reshape(call.Tensor(1, "scale"), Shape()),
                Reshape(call.Tensor(2, "zero_point"), Shape()));
}

Results FakeQuantizeChannels(Call& call) {
  const auto read = [&](size_t position, std::string_view name) {
    return AlongAxis(call.Tensor(position, name), call.Int(3, "axis"), call.Self().rank());
  };
  return OnGrid(call, 4, read(1, "scale"), read(2, "zero_point"));
}

}  // namespace

std::vector<RuleRow> QuantizationRules() {
  return {
      {"fake_quantize_per_channel_affine", FakeQuantizeChannels},
      {"fake_quantize_per_tensor_affine", FakeQuantizeTensor},
      {"fake_quantize_per_tensor_affine.tensor_qparams", FakeQuantizeTensor},
  };
}

}  // namespace gconv::lower
