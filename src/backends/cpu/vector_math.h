#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numbers>

#include "base/vectorised.h"

// Branch-free f32 functions that a compiler can vectorise. Each is within 5e-7 of the true value,
// relatively, and keeps NaN. They must be inlined to take on their caller's instruction set.

namespace gconv::cpu {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <typename Result, typename Element>
[[gnu::always_inline]] inline bool Fill(int64_t count, Result* result, Element element) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): an i8 is a number.
    result[i] = static_cast<Result>(element(i));
  }
  return true;
}

// A function, so that both operands are read whatever the condition: reads that depend on it would
// need masked loads.
template <typename T>
[[gnu::always_inline]] inline T Choose(bool condition, T x, T y) {
  return condition ? x : y;
}

template <typename T>
[[gnu::always_inline]] inline T Minimum(T x, T y) {
  return Choose(std::isnan(x), x, Choose(x < y, x, y));
}

template <typename T>
[[gnu::always_inline]] inline T Maximum(T x, T y) {
  return Choose(std::isnan(x), x, Choose(x > y, x, y));
}

// The coefficients run from the constant term up.
template <size_t Size>
[[gnu::always_inline]] inline float Polynomial(float x,
                                               const std::array<float, Size>& coefficients) {
  float sum = coefficients[Size - 1];
  for (size_t i = Size - 1; i-- > 0;) {
    sum = sum * x + coefficients[i];
  }
  return sum;
}

// Results below about 2e-38 are 0, which avoids the slow path for subnormal numbers.
[[gnu::always_inline]] inline float Exp(float x) {
  constexpr float kLowest = -86.9F;
  constexpr float kHighest = 89;
  // ln 2 in two parts, the first so short that its multiples are exact.
  constexpr float kLn2High = 0x1.63p-1F;  // NOLINT(modernize-use-std-numbers)
  constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
  // Adding this rounds to an integer, and leaves that integer in the lowest bits.
  constexpr float kRounder = 0x1.8p23F;
  constexpr std::array<float, 8> kTwiceTaylor = {2,         2,          1,          2.0F / 6,
                                                 2.0F / 24, 2.0F / 120, 2.0F / 720, 2.0F / 5040};

  const float bounded = x < kLowest ? kLowest : (x > kHighest ? kHighest : x);
  const float shifted = bounded * std::numbers::log2e_v<float> + kRounder;
  const float twos = shifted - kRounder;
  const float rest = bounded - twos * kLn2High - twos * kLn2Low;
  // Half of 2^twos, since the whole may overflow where the result does not.
  const auto half_power = std::bit_cast<float>((std::bit_cast<uint32_t>(shifted) + 126) << 23);
  return x < kLowest ? 0 : Polynomial(rest, kTwiceTaylor) * half_power;
}

// For the weights of a softmax, in fewer steps. Its relative error grows with -x, where the result
// hardly counts. The coefficients are a minimax fit of 2^x.
[[gnu::always_inline]] inline float ExpOfNonPositive(float x) {
  constexpr float kLowest = -86.9F;
  constexpr float kRounder = 0x1.8p23F + 127;
  constexpr std::array<float, 6> kFit = {
      // NOLINTNEXTLINE(modernize-use-std-numbers): it is fitted, and only near ln 2.
      1, 0.693146978F, 0.240222421F, 0.0555073374F, 0.00967151281F, 0.00132647272F};
  const float shifted = x * std::numbers::log2e_v<float> + kRounder;
  const float rest = x * std::numbers::log2e_v<float> - (shifted - kRounder);
  const auto power = std::bit_cast<float>(std::bit_cast<uint32_t>(shifted) << 23);
  return x < kLowest ? 0 : Polynomial(rest, kFit) * power;
}

[[gnu::always_inline]] inline float Expm1(float x) {
  constexpr std::array<float, 8> kTaylor = {1,          1.0F / 2,   1.0F / 6,    1.0F / 24,
                                            1.0F / 120, 1.0F / 720, 1.0F / 5040, 1.0F / 40320};
  return Choose(std::fabs(x) < 0.5F, x * Polynomial(x, kTaylor), Exp(x) - 1);
}

// With x as m times a power of 2, log m is 2 atanh((m - 1) / (m + 1)).
[[gnu::always_inline]] inline float Log(float x) {
  constexpr auto kLowestMantissa = std::bit_cast<uint32_t>(std::numbers::sqrt2_v<float> / 2);
  constexpr std::array<float, 5> kTaylor = {2, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9};
  const bool subnormal = x < std::numeric_limits<float>::min();
  const auto bits = std::bit_cast<uint32_t>(x * Choose(subnormal, 0x1p23F, 1.0F));
  const int32_t twos = static_cast<int32_t>(bits - kLowestMantissa) >> 23;
  const auto mantissa = std::bit_cast<float>(bits - (static_cast<uint32_t>(twos) << 23));
  const float ratio = (mantissa - 1) / (mantissa + 1);
  const float power = static_cast<float>(twos) - Choose(subnormal, 23.0F, 0.0F);
  const float log = power * std::numbers::ln2_v<float> + ratio * Polynomial(ratio * ratio, kTaylor);
  const float outside = Choose(x == 0, -kInfinity, std::numeric_limits<float>::quiet_NaN());
  return Choose(x > 0, Choose(x == kInfinity, x, log), outside);
}

// The quotient makes up for how the sum was rounded.
[[gnu::always_inline]] inline float Log1p(float x) {
  const float sum = 1 + x;
  return Choose(sum == 1, x, Choose(sum == kInfinity, x, Log(sum) * (x / (sum - 1))));
}

inline constexpr float kLargestAngle = 0x1p20F;

// sin(x + phase pi), for a phase of 0 or 0.5 and x within kLargestAngle.
[[gnu::always_inline]] inline float Sine(float x, double phase) {
  // Pi in two parts, the first so short that its multiples are exact.
  constexpr double kPiHigh = 0x1.921fb54p1;  // NOLINT(modernize-use-std-numbers)
  constexpr double kPiLow = 0x1.10b4611a62633p-29;
  constexpr std::array<float, 7> kTaylor = {1,
                                            -1.0F / 6,
                                            1.0F / 120,
                                            -1.0F / 5040,
                                            1.0F / 362880,
                                            -1.0F / 39916800.0F,
                                            1.0F / 6227020800.0F};
  const double turns = std::nearbyint(x * std::numbers::inv_pi + phase);
  const auto rest = static_cast<float>(x - (turns - phase) * kPiHigh - (turns - phase) * kPiLow);
  const uint32_t sign = static_cast<uint32_t>(static_cast<int32_t>(turns)) << 31;
  return std::bit_cast<float>(std::bit_cast<uint32_t>(rest * Polynomial(rest * rest, kTaylor)) ^
                              sign);
}

// x P(x^2) / Q(x^2) up to `limit`, past which the function rounds to 1 in f32.
template <size_t Size>
[[gnu::always_inline]] inline float OddSaturating(float x, float limit,
                                                  const std::array<float, Size>& numerator,
                                                  const std::array<float, Size>& denominator) {
  const float ratio = x * Polynomial(x * x, numerator) / Polynomial(x * x, denominator);
  return std::fabs(x) > limit || std::fabs(ratio) > 1 ? std::copysign(1.0F, x) : ratio;
}

// The coefficients of these two are minimax fits of the relative error.
[[gnu::always_inline]] inline float Erf(float x) {
  return OddSaturating<6>(
      x, 3.92F,
      {1.12837911F, 0.190406755F, 0.0527487658F, 0.0037656303F, 2.84883194e-4F, 2.05008746e-6F},
      {1, 0.502076328F, 0.114109233F, 0.0149692437F, 0.00116253912F, 3.80917409e-5F});
}

[[gnu::always_inline]] inline float Tanh(float x) {
  return OddSaturating<5>(x, 9, {1, 0.133810282F, 0.00349559099F, 2.06091245e-5F, 1.33547138e-8F},
                          {1, 0.467143446F, 0.0258769933F, 3.2856391e-4F, 7.77658101e-7F});
}

}  // namespace gconv::cpu
