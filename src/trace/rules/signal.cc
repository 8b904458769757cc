// Spectra, and the filters for them. The last axis of a signal holds each number's real part, and
// its imaginary part if it has one. The cosine windows run by ONNX's definitions.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "trace/rules/arguments.h"
#include "trace/rules/fourier.h"
#include "trace/rules/idioms.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

Value AsSignal(Value x) {
  if (!IsFloat(x.dtype()) || x.rank() < 2 || (x.shape().back() != 1 && x.shape().back() != 2)) {
    Fail(ErrorCode::kInvalidInput, "{} is no signal", ToString(x));
  }
  return Widen(x);
}

Value CutTo(Value x, size_t axis, int64_t length) {
  return PadWithZeros(x, axis, 0, length - x.shape()[axis]);
}

// The real signal of this length whose spectrum begins with `half`. The rest mirrors it, so each
// frequency that has a mirror image counts twice.
Value InvertHalf(Value half, int64_t length) {
  const size_t axis = half.rank() - 2;
  half.builder().Spend(length);
  std::vector<double> counts(length / 2 + 1, 2);
  counts.back() = length % 2 == 0 ? 1 : 2;
  counts.front() = 1;
  const Value weights = InsertAxis(ConstantVector(half.builder(), half.dtype(), counts), 1);
  const Value spectrum = CutTo(CutTo(half, axis, std::ssize(counts)) * weights, axis, length);
  return Slice(InverseFourierTransform(spectrum), axis + 1, 0, 1);
}

Results Fourier(Call& call) {
  const Value given = AsSignal(call.Input(0));
  const int64_t later_axis = call.opset() >= 20 && call.Optional(2) ? OneInteger(call, 2) : -2;
  const size_t axis = Axis(call.opset() < 20 ? call.Int("axis", 1) : later_axis, given.rank());
  const size_t inner = given.rank() - 2;
  if (axis > inner) {
    Fail(ErrorCode::kInvalidInput, "it cannot transform axis {} of {}", axis, ToString(given));
  }
  const bool inverse = call.Flag("inverse");
  const bool one_sided = call.Flag("onesided");
  const int64_t size = given.shape()[axis];
  const int64_t usual = inverse && one_sided ? 2 * (size - 1) : size;
  const int64_t length = Positive(call.Optional(1) ? OneInteger(call, 1) : usual, "length");

  Value x = MoveAxis(given, axis, inner);
  if (inverse) {
    x = one_sided ? InvertHalf(x, length) : InverseFourierTransform(CutTo(x, inner, length));
  } else {
    x = FourierTransform(CutTo(x, inner, length), one_sided ? length / 2 + 1 : length);
  }
  return Cast(MoveAxis(x, inner, axis), call.Input(0).dtype());
}

// [batch, frames, length, parts]. They are gathered in the longest runs that all of them consist
// of.
Value Frames(Value signal, int64_t length, int64_t step) {
  if (signal.shape()[1] < length) {
    Fail(ErrorCode::kInvalidInput, "{} is shorter than a frame of {}", ToString(signal), length);
  }
  const int64_t count = (signal.shape()[1] - length) / step + 1;
  const int64_t run = std::gcd(length, step);
  const int64_t runs = ((count - 1) * step + length) / run;
  const Shape shape = {count, length / run};
  const Value frames = Positions(signal.builder(), shape, 0);
  const Value sources =
      frames * IntegerLike(frames, step / run) + Positions(signal.builder(), shape, 1);
  return MergeAxes(Take(SplitAxis(Slice(signal, 1, 0, runs * run), 1, runs), sources, 1), 2);
}

Results ShortTimeFourier(Call& call) {
  const Value given = call.Input(0);
  const Value signal = AsSignal(given.rank() == 2 ? InsertAxis(given, 2) : WithRank(given, 3));
  const std::optional<Value> window = call.Optional(2);
  const int64_t usual = window ? window->count() : signal.shape()[1];
  const int64_t length = Positive(call.Optional(3) ? OneInteger(call, 3) : usual, "frame length");
  Value frames = Frames(signal, length, Positive(OneInteger(call, 1), "frame step"));
  if (window) {
    frames = frames * InsertAxis(Widen(WithShape(*window, {length})), 1);
  }
  return Cast(FourierTransform(frames, call.Flag("onesided", true) ? length / 2 + 1 : length),
              given.dtype());
}

// Each filter is a triangle whose corners are whole bins, evenly spaced in mels.
Results MelWeightMatrix(Call& call) {
  constexpr double kBreakFrequency = 700;
  const int64_t filters = Positive(OneInteger(call, 0), "number of filters");
  const int64_t length = Positive(OneInteger(call, 1), "length");
  const auto rate = static_cast<double>(Positive(OneInteger(call, 2), "sample rate"));
  const double low = std::log1p(OneNumber(call, 3) / kBreakFrequency);
  const double high = std::log1p(OneNumber(call, 4) / kBreakFrequency);
  const int64_t bins = length / 2 + 1;

  call.builder().Spend(filters);
  std::vector<double> corners(filters + 2);
  for (size_t i = 0; i < corners.size(); ++i) {
    const double mel =
        low + (high - low) * static_cast<double>(i) / static_cast<double>(filters + 2);
    corners[i] =
        std::floor(static_cast<double>(length + 1) * kBreakFrequency * std::expm1(mel) / rate);
  }
  if (!(low >= 0 && low <= high && corners.back() <= static_cast<double>(bins))) {
    Fail(ErrorCode::kInvalidInput, "its edges must ascend from 0 to half the sample rate");
  }
  const Value all = ConstantVector(call.builder(), DType::kFloat64, corners);
  const auto corner = [&](int64_t first) { return Slice(all, 0, first, filters); };
  const Value bin = Cast(Positions(call.builder(), {bins, filters}, 0), DType::kFloat64);
  const Value foot = Select(Less(bin, corner(1)), corner(0), corner(2));
  const Value slope = (bin - foot) / (corner(1) - foot);
  const Value is_inside = Apply(ElementwiseOp::kAnd, {Less(corner(0), bin), Less(bin, corner(2))});
  const Value weights = Select(Equal(bin, corner(1)), ScalarLike(bin, 1),
                               Select(is_inside, slope, ScalarLike(bin, 0)));
  const DType dtype = ReadDType(call, "output_datatype", DType::kFloat32);
  return call.builder().Constant(call.builder().Fold(Cast(weights, dtype)));
}

}  // namespace

const RuleTable kSignalRules = {
    {"DFT", Fourier},
    {"MelWeightMatrix", MelWeightMatrix},
    {"STFT", ShortTimeFourier},
};

}  // namespace gconv::trace
