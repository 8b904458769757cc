#include "trace/rules/fourier.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>

#include "trace/rules/idioms.h"

namespace gconv::trace {
namespace {

// Up to these lengths one matmul is faster than the algorithms below, which do less arithmetic.
constexpr int64_t kLongestUnsplit = 64;
constexpr int64_t kLongestPrime = 512;
constexpr int64_t kLongestReal = 512;

struct Complex {
  Value real;
  Value imaginary;
};

template <typename Product = std::multiplies<>>
Complex Multiply(const Complex& a, const Complex& b, Product product = {}) {
  const std::array terms = {product(a.real, b.real), product(a.imaginary, b.imaginary),
                            product(a.real, b.imaginary), product(a.imaginary, b.real)};
  return {terms[0] - terms[1], terms[2] + terms[3]};
}

template <typename Function>
Complex EachPart(const Complex& x, Function function) {
  return {function(x.real), function(x.imaginary)};
}

Complex Reshaped(const Complex& x, const Shape& shape) {
  return EachPart(x, [&](Value part) { return Reshape(part, shape); });
}

// Swaps the last two axes of [rows, a, b].
Complex Transposed(const Complex& x) {
  return EachPart(x, [](Value part) { return Permute(part, {0, 2, 1}); });
}

// Swapping the parts, before and after, reverses a transform but for its scale.
Complex SwapParts(const Complex& x) {
  return {x.imaginary, x.real};
}

// The matrix of exp(-2 pi i exponent(row, column) / period), as [rows, columns, 2].
template <typename Exponent = std::multiplies<>>
Value RootPairs(Value like, int64_t rows, int64_t columns, int64_t period, Exponent exponent = {}) {
  like.builder().Spend(std::max(period, rows * columns));
  std::vector<std::complex<double>> roots(period);
  for (int64_t i = 0; i < period; ++i) {
    const double turns = static_cast<double>(i) / static_cast<double>(period);
    roots[i] = std::polar(1.0, -2 * std::numbers::pi * turns);
  }
  std::vector<double> parts;
  parts.reserve(2 * rows * columns);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const std::complex<double> root = roots[exponent(row, column) % period];
      parts.insert(parts.end(), {root.real(), root.imag()});
    }
  }
  return like.builder().Constant(MakeArray(like.dtype(), {rows, columns, 2}, parts));
}

Complex FromPairs(Value x) {
  const size_t last = x.rank() - 1;
  const Value real = Pick(x, last, 0);
  return {real, x.shape()[last] > 1 ? Pick(x, last, 1) : ZerosLike(x, real.shape())};
}

Value ToPairs(const Complex& x) {
  const size_t last = x.real.rank();
  return Append(InsertAxis(x.real, last), InsertAxis(x.imaginary, last), last);
}

Complex TransformRows(const Complex& x);

// Bluestein's algorithm for [rows, length]: a circular convolution with a chirp, at a length that
// splits.
Complex ByChirp(const Complex& x) {
  const int64_t length = x.real.shape()[1];
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)));
  const Complex chirp =
      FromPairs(RootPairs(x.real, 1, length, 2 * length, [](int64_t, int64_t i) { return i * i; }));
  const auto pad = [&](Value part) { return PadWithZeros(part, 1, 0, padded - length); };
  const Complex kernel = EachPart({chirp.real, -chirp.imaginary}, [&](Value part) {
    return Append(Slice(pad(part), 1, 0, padded - length + 1),
                  Slice(part, 1, length - 1, length - 1, -1), 1);
  });
  const Complex spectrum =
      Multiply(TransformRows(EachPart(Multiply(x, chirp), pad)), TransformRows(kernel));
  const Complex sums = EachPart(SwapParts(TransformRows(SwapParts(spectrum))), [&](Value part) {
    return Slice(part, 1, 0, length) / static_cast<double>(padded);
  });
  return Multiply(sums, chirp);
}

// Along the last axis. A long transform is split into short ones, as Cooley and Tukey did.
Complex TransformRows(const Complex& x) {
  const Shape shape = x.real.shape();
  const int64_t length = shape.back();
  const int64_t rows = x.real.count() / length;
  auto outer = static_cast<int64_t>(std::sqrt(length));
  while (length % outer != 0) {
    --outer;
  }
  if (outer == 1 && length > kLongestPrime) {
    return Reshaped(ByChirp(Reshaped(x, {rows, length})), shape);
  }
  if (outer == 1 || length <= kLongestUnsplit) {
    const Complex roots = FromPairs(RootPairs(x.real, length, length, length));
    return Reshaped(Multiply(Reshaped(x, {rows, length}), roots, prim::expr::MatMul), shape);
  }
  const int64_t inner = length / outer;
  const Complex columns = TransformRows(Transposed(Reshaped(x, {rows, outer, inner})));
  const Complex turned = Multiply(columns, FromPairs(RootPairs(x.real, inner, outer, length)));
  return Reshaped(Transposed(TransformRows(Transposed(turned))), shape);
}

}  // namespace

Value FourierTransform(Value signal, int64_t bins) {
  const size_t axis = signal.rank() - 2;
  const int64_t length = signal.shape()[axis];
  if (signal.shape().back() == 1 && length <= kLongestReal) {
    const Value roots = MergeAxes(RootPairs(signal, length, bins, length), 1);
    return SplitAxis(MatMul(MergeAxes(signal, axis), roots), axis, bins);
  }
  return Slice(ToPairs(TransformRows(FromPairs(signal))), axis, 0, bins);
}

Value InverseFourierTransform(Value signal) {
  const auto length = static_cast<double>(signal.shape()[signal.rank() - 2]);
  return ToPairs(SwapParts(TransformRows(SwapParts(FromPairs(signal))))) / length;
}

}  // namespace gconv::trace
