// Fourier transforms and their windows.

#include <algorithm>
#include <numbers>
#include <string>

#include "base/error.h"
#include "base/text.h"
#include "lower/emitter.h"
#include "lower/ops.h"
#include "lower/rearrange.h"
#include "lower/reduce.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

// Whether a signal is real, so that half of its spectrum stands for the whole.
enum class Signal { kComplex, kReal };

// What the result is divided by. The values are PyTorch's.
enum class Scaling { kNone, kRootOfLength, kLength };

struct Transform {
  Shape axes;
  std::vector<Value> lengths;  // Of the signal, along each of the axes.
  bool inverse;
  Scaling scaling;
};

template <typename Function>
Complex EachPart(const Complex& z, Function function) {
  return {function(z.real), function(z.imaginary)};
}

// Cuts the last axis to `length`, or fills it up with zeros.
Value CropOrPad(Value x, Value length) {
  return PadLast(x, {Int(x.emitter(), 0), length - SizeOf(x, -1)}, ScalarLike(x, 0));
}

// The whole spectrum of a real signal, from its first half along the last axis.
Complex HermitianExtension(const Complex& half, Value length) {
  const Value places = Iota(length);
  const Value sources = Min(places, length - places);
  const auto [real, imaginary] =
      EachPart(half, [&](Value x) { return Gather(CropOrPad(x, length / 2 + 1), -1, sources); });
  return {real, Where(Equal(places, sources), imaginary, -imaginary)};
}

// Along the last axis, and not scaled. Swapping the parts, before and after, reverses it.
Complex Spectrum(Complex z, bool inverse) {
  const std::vector<Value> sizes = SizesOf(z.real);
  const Value rows = Product(z.real.emitter(), {sizes.begin(), sizes.end() - 1});
  const Value one = Int(rows.emitter(), 1);
  z = EachPart(z, [&](Value x) { return Reshape(x, {rows, sizes.back(), one}); });
  const Value pairs =
      Concat(inverse ? std::vector{z.imaginary, z.real} : std::vector{z.real, z.imaginary}, 2);
  const Value result = Op("DFT", {pairs});
  const auto part = [&](bool second) {
    return Reshape(Gather(result, 2, Int(rows.emitter(), second ? 1 : 0)), sizes);
  };
  return {part(inverse), part(!inverse)};
}

// Only the last of the axes is halved, and it must be the last to be restored.
Results Apply(Complex z, const Transform& transform, Signal signal) {
  if (transform.axes.empty() || transform.axes.size() != transform.lengths.size()) {
    Fail(ErrorCode::kBadFile, "it needs axes, and a length for each");
  }
  z = EachPart(z, ToFloat);
  for (size_t i = 0; i < transform.axes.size(); ++i) {
    const int64_t axis = transform.axes[i];
    const Value length = transform.lengths[i];
    const bool halves = signal == Signal::kReal && i + 1 == transform.axes.size();
    z = EachPart(z, [&](Value x) { return MoveAxis(x, axis, -1); });
    z = halves && transform.inverse ? HermitianExtension(z, length)
                                    : EachPart(z, [&](Value x) { return CropOrPad(x, length); });
    z = EachPart(Spectrum(z, transform.inverse), [&](Value x) {
      if (halves && !transform.inverse) {
        x = Slice(x, -1, Int(x.emitter(), 0), length / 2 + 1);
      }
      return MoveAxis(x, -1, axis);
    });
  }
  if (transform.scaling != Scaling::kNone) {
    const Value count = Cast(Product(z.real.emitter(), transform.lengths), z.real.dtype());
    const Value divisor = transform.scaling == Scaling::kLength ? count : Op("Sqrt", {count});
    z = EachPart(z, [&](Value x) { return x / divisor; });
  }
  return signal == Signal::kReal && transform.inverse ? Results(z.real) : Results(z);
}

Scaling ReadNorm(Call& call, bool inverse) {
  const std::string norm = call.String(3, "norm", "backward");
  if (norm != "backward" && norm != "forward" && norm != "ortho") {
    Fail(ErrorCode::kBadFile, "its norm is {}", Quote(norm));
  }
  if (norm == "ortho") {
    return Scaling::kRootOfLength;
  }
  return (norm == "backward") == inverse ? Scaling::kLength : Scaling::kNone;
}

// The functions of torch.fft. By default they take the last `kCount` axes; for 0, as many as there
// are lengths, or else all.
// The Hermitian transform is the real inverse of the conjugate, scaled as a forward one.
template <int64_t kCount, Signal kSignal, bool kInverse, bool kIsHermitian = false>
Results Fourier(Call& call) {
  Complex z = call.ComplexOperand(0, "self").value;
  z.imaginary = kIsHermitian ? -ToFloat(z.imaginary) : z.imaginary;
  const std::string_view name = kCount == 1 ? "n" : "s";
  const std::vector<Value> given = call.Has(1, name) ? call.Sizes(1, name) : std::vector<Value>();
  const int64_t count = kCount > 0 ? kCount : std::ssize(given);
  const Shape axes = call.Ints(2, "dim", AxesFrom(z.real, count > 0 ? z.real.rank() - count : 0));
  std::vector<Value> lengths = SizesOf(z.real, axes);
  if (kSignal == Signal::kReal && kInverse && !lengths.empty()) {
    lengths.back() = (lengths.back() - 1) * 2;
  }
  for (size_t i = 0; i < std::min(given.size(), lengths.size()); ++i) {
    lengths[i] = given[i].AsInt() == -1 ? lengths[i] : given[i];
  }
  return Apply(z, {axes, lengths, kInverse, ReadNorm(call, kInverse != kIsHermitian)}, kSignal);
}

// The arguments that the core operators share.
Transform ReadCore(Call& call, const Complex& z, bool inverse) {
  const Shape axes = call.Ints(1, "dim");
  const int64_t scaling = call.Int(2, "normalization");
  if (axes.empty() || scaling < 0 || scaling > 2) {
    Fail(ErrorCode::kBadFile, "its axes are {}, and its normalization {}", ToString(axes), scaling);
  }
  return {axes, SizesOf(z.real, axes), inverse, static_cast<Scaling>(scaling)};
}

Results ComplexToComplex(Call& call) {
  const Complex z = call.ComplexOperand(0, "self").value;
  return Apply(z, ReadCore(call, z, !call.Flag(3, "forward")), Signal::kComplex);
}

Results RealToComplex(Call& call) {
  const Complex z = call.ComplexOperand(0, "self").value;
  return Apply(z, ReadCore(call, z, false),
               call.Flag(3, "onesided") ? Signal::kReal : Signal::kComplex);
}

Results ComplexToReal(Call& call) {
  const Complex z = call.ComplexOperand(0, "self").value;
  Transform transform = ReadCore(call, z, true);
  transform.lengths.back() = call.Size(3, "last_dim_size");
  return Apply(z, transform, Signal::kReal);
}

// The window of stft or istft, in the middle of a frame's `length`.
Value ReadWindow(Call& call, Value x, Value length) {
  const Value width = call.Has(3, "win_length") ? call.Size(3, "win_length") : length;
  const Value window = call.OptionalTensor(4, "window").value_or(Expand(ScalarLike(x, 1), {width}));
  const Value before = (length - width) / 2;
  return PadLast(window, {before, length - width - before}, ScalarLike(window, 0));
}

// The spectra of a real signal's frames, as [..., frequency, frame].
Results Stft(Call& call) {
  const Value x = call.Self();
  const Value length = call.Size(1, "n_fft");
  const Value hop = call.Has(2, "hop_length") ? call.Size(2, "hop_length") : length / 4;
  if (!call.Flag(7, "return_complex", false)) {
    Fail(ErrorCode::kUnsupported, "gconv needs return_complex=True");
  }
  const Value centered = ReadWindow(call, x, length);
  const Value frames = Windows(x, -1, length, hop, Int(x.emitter(), 1)) * centered;
  const Value real = SwapAxes(frames, -1, -2);
  const Scaling scaling =
      call.Flag(5, "normalized", false) ? Scaling::kRootOfLength : Scaling::kNone;
  return Apply({real, Expand(ScalarLike(x, 0), SizesOf(real))}, {{-2}, {length}, false, scaling},
               call.Flag(6, "onesided", true) ? Signal::kReal : Signal::kComplex);
}

// A raised cosine whose mean is `kPercent` hundredths.
template <int kPercent>
Results CosineWindow(Call& call) {
  const Value length = call.Size(0, "window_length");
  const Value period = Cast(call.Flag(1, "periodic", true) ? length : length - 1, DType::kFloat64);
  const Value angles = Cast(Iota(length), DType::kFloat64) * (2 * std::numbers::pi) / period;
  const double mean = kPercent / 100.0;
  const Value window = mean - Op("Cos", {angles}) * (1 - mean);
  call.Ignore(kKeyword, "device");
  call.Ignore(kKeyword, "pin_memory");
  return Cast(Where(Equal(length, Int(call.emitter(), 1)), ScalarLike(window, 1), window),
              call.ElementType(kKeyword, "dtype", DType::kFloat32));
}

// Adds up frames of [..., sample, frame] that start `hop` apart.
Value OverlapAdd(Value frames, Value hop) {
  const Value length = SizeOf(frames, -2);
  const Value count = SizeOf(frames, -1);
  const Value flat = Flatten(frames, -2);
  const Value places = Flatten(Unsqueeze(Iota(length), {1}) + Iota(count) * hop);
  std::vector<Value> sizes = SizesOf(flat);
  sizes.back() = length + hop * (count - 1);
  const Inputs inputs = {Expand(ScalarLike(flat, 0), sizes), Expand(places, SizesOf(flat)), flat};
  return Op("ScatterElements", inputs, {{"axis", -1}, {"reduction", "add"}});
}

Results InverseStft(Call& call) {
  const Complex z = call.ComplexOperand(0, "self").value;
  const Value length = call.Size(1, "n_fft");
  const Value hop = call.Has(2, "hop_length") ? call.Size(2, "hop_length") : length / 4;
  call.Ignore(7, "onesided");  // A real signal is made from the first half in any case.
  if (call.Flag(9, "return_complex", false)) {
    Fail(ErrorCode::kUnsupported, "gconv needs return_complex=False");
  }
  const Scaling scaling =
      call.Flag(6, "normalized", false) ? Scaling::kRootOfLength : Scaling::kLength;
  const Value frames = Apply(z, {{-2}, {length}, true, scaling}, Signal::kReal).values()[0];
  const Value window = Unsqueeze(Cast(ReadWindow(call, frames, length), frames.dtype()), {1});
  const Value whole = OverlapAdd(Expand(window * window, {length, SizeOf(frames, -1)}), hop);
  const Value start = call.Flag(5, "center", true) ? length / 2 : Int(call.emitter(), 0);
  const Value count = call.Has(8, "length") ? call.Size(8, "length") : SizeOf(whole, 0) - start * 2;
  const Value envelope = Slice(whole, 0, start, start + count);
  call.emitter().Assert(Not(Any(Less(envelope, ScalarLike(envelope, 1e-11)), {0}, false)),
                        "the windows of istft do not overlap");
  return CropOrPad(Slice(OverlapAdd(frames * window, hop), -1, start, start + count) / envelope,
                   count);
}

}  // namespace

std::vector<RuleRow> FourierRules() {
  return {
      {"_fft_c2c", ComplexToComplex},
      {"_fft_c2r", ComplexToReal},
      {"_fft_r2c", RealToComplex},
      {"fft_fft", Fourier<1, Signal::kComplex, false>},
      {"fft_fft2", Fourier<2, Signal::kComplex, false>},
      {"fft_fftn", Fourier<0, Signal::kComplex, false>},
      {"fft_hfft", Fourier<1, Signal::kReal, true, true>},
      {"fft_hfft2", Fourier<2, Signal::kReal, true, true>},
      {"fft_hfftn", Fourier<0, Signal::kReal, true, true>},
      {"fft_ifft", Fourier<1, Signal::kComplex, true>},
      {"fft_ifft2", Fourier<2, Signal::kComplex, true>},
      {"fft_ifftn", Fourier<0, Signal::kComplex, true>},
      {"fft_irfft", Fourier<1, Signal::kReal, true>},
      {"fft_irfft2", Fourier<2, Signal::kReal, true>},
      {"fft_irfftn", Fourier<0, Signal::kReal, true>},
      {"fft_rfft", Fourier<1, Signal::kReal, false>},
      {"fft_rfft2", Fourier<2, Signal::kReal, false>},
      {"fft_rfftn", Fourier<0, Signal::kReal, false>},
      {"hamming_window", CosineWindow<54>},
      {"hamming_window.periodic", CosineWindow<54>},
      {"hann_window", CosineWindow<50>},
      {"hann_window.periodic", CosineWindow<50>},
      {"istft", InverseStft},
      {"stft", Stft},
  };
}

}  // namespace gconv::lower
