#include "base/elements.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "base/error.h"

namespace gconv {
namespace {

// A 16-bit IEEE-style float.
template <int MantissaBits>
class HalfFloat {
 public:
  HalfFloat() = default;

  explicit HalfFloat(double value) {
    const double magnitude = std::fabs(value);
    int bits = kInfinity;
    if (std::isnan(value)) {
      bits |= kUnit / 2;
    } else if (std::isfinite(value)) {
      const int exponent = std::max(std::ilogb(magnitude), 1 - kBias);
      // The leading one, and any carry from rounding, add themselves to the exponent field.
      const double mantissa = std::nearbyint(std::ldexp(magnitude, MantissaBits - exponent));
      bits = std::min((exponent + kBias - 1) * kUnit + static_cast<int>(mantissa), kInfinity);
    }
    bits_ = static_cast<uint16_t>(bits | (std::signbit(value) ? kSign : 0));
  }

  explicit operator double() const {
    const int exponent = (bits_ & kInfinity) / kUnit;
    const int mantissa = bits_ % kUnit;
    double magnitude = std::ldexp(mantissa + (exponent > 0 ? kUnit : 0),
                                  std::max(exponent, 1) - kBias - MantissaBits);
    if ((bits_ & kInfinity) == kInfinity) {
      magnitude = mantissa == 0 ? std::numeric_limits<double>::infinity()
                                : std::numeric_limits<double>::quiet_NaN();
    }
    return (bits_ & kSign) != 0 ? -magnitude : magnitude;
  }

 private:
  static constexpr int kSign = 0x8000;
  static constexpr int kUnit = 1 << MantissaBits;
  static constexpr int kInfinity = kSign - kUnit;
  static constexpr int kBias = kInfinity / kUnit / 2;

  uint16_t bits_;
};

// A stored bool, which a file may set to any byte.
class StoredBool {
 public:
  StoredBool() = default;
  explicit StoredBool(double value) : byte_(value != 0 ? 1 : 0) {}
  explicit operator double() const { return byte_ != 0 ? 1 : 0; }

 private:
  uint8_t byte_;
};

template <typename To, typename From>
To Convert(From value) {
  if constexpr (std::is_class_v<From>) {
    return Convert<To>(static_cast<double>(value));
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<double>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    if (std::is_same_v<To, uint64_t> && value >= 0x1p63) {
      return value >= 0x1p64 ? std::numeric_limits<To>::max() : static_cast<To>(value);
    }
    if (value >= 0x1p63) {
      return static_cast<To>(std::numeric_limits<int64_t>::max());
    }
    const double bounded = std::isnan(value) ? 0 : std::max<double>(value, -0x1p63);
    return static_cast<To>(static_cast<int64_t>(bounded));
  } else {
    return static_cast<To>(value);
  }
}

template <typename Body>
void WithStoredType(DType dtype, Body body) {
  switch (dtype) {
    case DType::kBool:
      return body(StoredBool{});
    case DType::kInt8:
      return body(int8_t{});
    case DType::kInt16:
      return body(int16_t{});
    case DType::kInt32:
      return body(int32_t{});
    case DType::kInt64:
      return body(int64_t{});
    case DType::kUInt8:
      return body(uint8_t{});
    case DType::kUInt16:
      return body(uint16_t{});
    case DType::kUInt32:
      return body(uint32_t{});
    case DType::kUInt64:
      return body(uint64_t{});
    case DType::kFloat16:
      return body(HalfFloat<10>{});
    case DType::kBFloat16:
      return body(HalfFloat<7>{});
    case DType::kFloat32:
      return body(float{});
    case DType::kFloat64:
      return body(double{});
    default:
      Fail(ErrorCode::kUnsupported, "gconv stores {} tensors but cannot compute with them",
           DTypeName(dtype));
  }
}

}  // namespace

template <typename T>
void LoadElements(DType dtype, const std::byte* source, std::span<T> target) {
  WithStoredType(dtype, [&](auto stored) {
    for (size_t i = 0; i < target.size(); ++i) {
      std::memcpy(&stored, source + i * sizeof(stored), sizeof(stored));
      target[i] = Convert<T>(stored);
    }
  });
}

template <typename T>
void StoreElements(DType dtype, std::span<const T> source, std::byte* target) {
  WithStoredType(dtype, [&](auto stored) {
    for (size_t i = 0; i < source.size(); ++i) {
      stored = Convert<decltype(stored)>(source[i]);
      std::memcpy(target + i * sizeof(stored), &stored, sizeof(stored));
    }
  });
}

template void LoadElements(DType, const std::byte*, std::span<double>);
template void LoadElements(DType, const std::byte*, std::span<int64_t>);
template void LoadElements(DType, const std::byte*, std::span<uint64_t>);
template void StoreElements(DType, std::span<const double>, std::byte*);
template void StoreElements(DType, std::span<const int64_t>, std::byte*);
template void StoreElements(DType, std::span<const uint64_t>, std::byte*);

}  // namespace gconv
