#include "trace/rules/quantized/low_precision.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "base/elements.h"
#include "prim/bits.h"
#include "prim/elementwise.h"
#include "prim/layout.h"

namespace gconv::trace {
namespace {

using prim::ElementwiseOp;
using prim::expr::Apply;
using prim::expr::IsFloat8OrSubByte;
using prim::expr::Value;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// A float with a sign bit and subnormal numbers. The last three members are bit patterns.
struct FloatFormat {
  DType dtype;
  int mantissa_bits;
  int bias;
  int largest;
  int overflow;  // What a larger number becomes if it does not saturate.
  int nan;

  int sign() const { return 1 << (BitWidth(dtype) - 1); }
  // The NaN of the "unsigned zero" formats has the code that -0 would have.
  bool has_negative_zero() const { return overflow != sign(); }
  bool has_infinity() const { return overflow > largest && overflow != nan; }
};

constexpr auto kFormats = std::to_array<FloatFormat>({
    {DType::kFloat8E4M3FN, 3, 7, 0x7E, 0x7F, 0x7F},
    {DType::kFloat8E4M3FNUZ, 3, 8, 0x7F, 0x80, 0x80},
    {DType::kFloat8E5M2, 2, 15, 0x7B, 0x7C, 0x7E},
    {DType::kFloat8E5M2FNUZ, 2, 16, 0x7F, 0x80, 0x80},
    {DType::kFloat4E2M1, 1, 1, 0x7, 0x7, 0x8},  // It has no NaN. ONNX's test data gives -0.
});

// f8e8m0 is only an exponent.
constexpr int kExponentBias = 127;
constexpr int kExponentNan = 0xFF;

const FloatFormat* FindFormat(DType dtype) {
  const auto found = std::ranges::find(kFormats, dtype, &FloatFormat::dtype);
  return found != kFormats.end() ? &*found : nullptr;
}

double NumberOf(const FloatFormat& format, int code) {
  const int unsigned_code = code % format.sign();
  const int unit = 1 << format.mantissa_bits;
  const int exponent = unsigned_code / unit;
  double magnitude = std::ldexp(unsigned_code % unit + (exponent > 0 ? unit : 0),
                                std::max(exponent, 1) - format.bias - format.mantissa_bits);
  if (unsigned_code == format.overflow && format.has_infinity()) {
    magnitude = std::numeric_limits<double>::infinity();
  } else if (unsigned_code > format.largest ||
             (code == format.sign() && !format.has_negative_zero())) {
    magnitude = kNan;
  }
  return code < format.sign() ? magnitude : -magnitude;
}

// The numbers of a float8 or sub-byte tensor, in f32, which holds them all.
Value Decode(Value x) {
  const int count = 1 << BitWidth(x.dtype());
  if (IsInteger(x.dtype())) {
    const Value codes = Cast(ToBitPatterns(x), DType::kFloat32);
    if (KindOf(x.dtype()) == DTypeKind::kUnsigned) {
      return codes;
    }
    return Select(Less(codes, ScalarLike(codes, count / 2.0)), codes, codes + -count);
  }
  std::vector<double> numbers(count, kNan);
  for (int code = 0; code < count; ++code) {
    if (const FloatFormat* format = FindFormat(x.dtype())) {
      numbers[code] = NumberOf(*format, code);
    } else if (code != kExponentNan) {
      numbers[code] = std::ldexp(1.0, code - kExponentBias);
    }
  }
  const Value table = x.builder().Constant(MakeArray(DType::kFloat32, {count}, numbers));
  return Take(table, Cast(ToBitPatterns(x), DType::kInt64), 0);
}

// The bits of an f32 or f64, as a signed integer.
Value BitsOf(Value x) {
  return Reinterpret(x, {x.dtype() == DType::kFloat32 ? DType::kInt32 : DType::kInt64, x.shape()});
}

// The greatest power of two that is no more than a number, and its exponent.
struct Binade {
  Value power;
  Value exponent;
};

// x is a positive and normal f32 or f64.
Binade BinadeOf(Value x) {
  const bool single = x.dtype() == DType::kFloat32;
  const double unit = single ? 0x1p23 : 0x1p52;
  const double bias = single ? 127 : 1023;
  const Value bits = BitsOf(x);
  const Value field = Apply(ElementwiseOp::kAnd, {bits, ScalarLike(bits, (2 * bias + 1) * unit)});
  return {Reinterpret(field, x.type()), Cast(field, x.dtype()) * (1 / unit) + -bias};
}

// Each of the next three gives bit patterns, in any dtype.
Value EncodeFloat(Value x, const FloatFormat& format, bool saturate) {
  const auto number = [&](double value) { return ScalarLike(x, value); };
  const int least_exponent = 1 - format.bias;
  const double unit = 1 << format.mantissa_bits;
  const Value magnitude =
      Min(Apply(ElementwiseOp::kAbs, {x}), number(2 * NumberOf(format, format.largest)));
  const auto [power, exponent] = BinadeOf(Max(magnitude, number(std::ldexp(1.0, least_exponent))));
  // The leading one, and any carry from rounding, add themselves to the exponent's field.
  Value code = Apply(ElementwiseOp::kRound, {magnitude / power * unit}) +
               (exponent + -least_exponent) * unit;
  code = Min(code, number(saturate ? format.largest : format.overflow));
  code = Select(Equal(x, x), code, number(format.nan));

  const Value bits = BitsOf(x);
  const Value takes_sign = Apply(
      ElementwiseOp::kAnd, {Less(bits, ScalarLike(bits, 0)), Less(code, number(format.sign()))});
  const Value negated = code + format.sign();
  return Select(
      takes_sign,
      format.has_negative_zero() ? negated : Select(Equal(code, number(0)), code, negated), code);
}

// x is f64, in which the least power is a normal number.
Value EncodeExponent(Value x, Rounding rounding) {
  const auto number = [&](double value) { return ScalarLike(x, value); };
  const Value magnitude = Apply(ElementwiseOp::kAbs, {x});
  const Value bounded = Min(Max(magnitude, number(std::ldexp(1.0, -kExponentBias))),
                            number(std::ldexp(1.0, kExponentBias)));
  const auto [power, exponent] = BinadeOf(bounded);
  Value code = exponent + kExponentBias;
  if (rounding.direction == Rounding::Direction::kUp) {
    code = Select(Less(power, bounded), code + 1, code);
  } else if (rounding.direction == Rounding::Direction::kNearest) {
    code = Select(Less(bounded, power * 1.5), code, code + 1);
  }
  return Select(Equal(bounded, rounding.saturate ? bounded : magnitude), code,
                number(kExponentNan));
}

Value EncodeInteger(Value x, int bits) {
  const Value whole =
      Cast(IsFloat(x.dtype()) ? Apply(ElementwiseOp::kRound, {x}) : x, DType::kInt32);
  return Apply(ElementwiseOp::kAnd, {whole, ScalarLike(whole, (1 << bits) - 1)});
}

Value Encode(Value x, DType dtype, Rounding rounding) {
  if (IsInteger(dtype)) {
    return EncodeInteger(Widen(x), BitWidth(dtype));
  }
  if (const FloatFormat* format = FindFormat(dtype)) {
    const Value real = x.dtype() == DType::kFloat64 ? x : Cast(x, DType::kFloat32);
    return EncodeFloat(real, *format, rounding.saturate);
  }
  return EncodeExponent(Cast(x, DType::kFloat64), rounding);
}

// Whether each bit pattern is one number, as those of f4e2m1x2 are not.
bool IsLowPrecisionNumber(DType dtype) {
  return IsFloat8OrSubByte(dtype) && dtype != DType::kFloat4E2M1X2;
}

}  // namespace

Value Convert(Value x, DType dtype, Rounding rounding) {
  if (x.dtype() == dtype) {
    return x;
  }
  const Value numbers = IsLowPrecisionNumber(x.dtype()) ? Decode(x) : x;
  if (IsLowPrecisionNumber(dtype)) {
    return FromBitPatterns(Cast(Encode(numbers, dtype, rounding), DType::kUInt8), dtype);
  }
  return Cast(numbers, dtype);
}

}  // namespace gconv::trace
