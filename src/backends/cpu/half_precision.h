#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

// Branch-free conversions between f32 and the bits of f16 and bf16, which a compiler can vectorise.
// They round to nearest even.

namespace gconv::cpu {

// Drops the low `count` bits.
[[gnu::always_inline]] inline uint32_t RoundOff(uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

struct Bfloat16 {
  [[gnu::always_inline]] static float ToFloat(uint16_t bits) {
    return std::bit_cast<float>(uint32_t{bits} << 16);
  }

  [[gnu::always_inline]] static uint16_t FromFloat(float x) {
    const uint32_t rounded = RoundOff(std::bit_cast<uint32_t>(x), 16);
    return static_cast<uint16_t>(std::isnan(x) ? 0x7fc0 : rounded);
  }
};

struct Float16 {
  static constexpr uint32_t kBiasChange = (127 - 15) << 23;
  // Subnormals are the multiples of 2^-24, which is also the spacing of f32 just above this.
  static constexpr float kSubnormalBase = 0.5F;

  [[gnu::always_inline]] static float ToFloat(uint16_t bits) {
    const uint32_t magnitude = bits & 0x7fffU;
    const float subnormal =
        std::bit_cast<float>(std::bit_cast<uint32_t>(kSubnormalBase) + magnitude) - kSubnormalBase;
    const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 2 : 1) * kBiasChange;
    const uint32_t wide = magnitude < 0x400 ? std::bit_cast<uint32_t>(subnormal) : normal;
    return std::bit_cast<float>(wide | (bits & 0x8000U) << 16);
  }

  [[gnu::always_inline]] static uint16_t FromFloat(float x) {
    const float magnitude = std::fabs(x);
    const uint32_t subnormal = std::bit_cast<uint32_t>(magnitude + kSubnormalBase) -
                               std::bit_cast<uint32_t>(kSubnormalBase);
    const uint32_t normal = RoundOff(std::bit_cast<uint32_t>(magnitude) - kBiasChange, 13);
    const uint32_t beyond = std::isnan(x) ? 0x7e00 : 0x7c00;
    const uint32_t finite = magnitude < 0x1p-14F ? subnormal : normal;
    const uint32_t sign = std::bit_cast<uint32_t>(x) >> 16 & 0x8000;
    return static_cast<uint16_t>((magnitude < 0x1p16F ? finite : beyond) | sign);
  }
};

}  // namespace gconv::cpu
