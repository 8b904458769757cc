// Each function here that returns bool returns false if it has no loop for its arguments.

#include "backends/cpu/elementwise_loops.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "backends/cpu/half_precision.h"
#include "backends/cpu/vector_math.h"
#include "prim/elementwise.h"
#include "prim/evaluate_elementwise.h"

namespace gconv::cpu {
namespace {

using prim::ElementwiseOp;
using OperandAddresses = std::array<const std::byte*, 3>;

// Calls `body` with a value of the dtype's own type, for the dtypes that models mostly compute in.
template <typename Body>
[[gnu::always_inline]] inline bool WithType(DType dtype, Body body) {
  switch (dtype) {
    case DType::kFloat32:
      return body(float{});
    case DType::kFloat64:
      return body(double{});
    case DType::kUInt8:
      return body(uint8_t{});
    case DType::kInt8:
      return body(int8_t{});
    case DType::kInt32:
      return body(int32_t{});
    case DType::kInt64:
      return body(int64_t{});
    default:
      return false;
  }
}

// Whether every element's magnitude is below `limit`, which also rules out NaN.
template <typename T>
[[gnu::always_inline]] inline bool AllWithin(int64_t count, const T* x, T limit) {
  int outside = 0;
  for (int64_t i = 0; i < count; ++i) {
    outside |= std::fabs(x[i]) < limit ? 0 : 1;
  }
  return outside == 0;
}

[[GCONV_VECTORISED]] void HalvesToFloats(DType dtype, int64_t count, const std::byte* source,
                                         float* result) {
  const auto* x = reinterpret_cast<const uint16_t*>(source);
  if (dtype == DType::kFloat16) {
    Fill(count, result, [=](int64_t i) { return Float16::ToFloat(x[i]); });
  } else {
    Fill(count, result, [=](int64_t i) { return Bfloat16::ToFloat(x[i]); });
  }
}

[[GCONV_VECTORISED]] void FloatsToHalves(DType dtype, int64_t count, const float* x,
                                         std::byte* target) {
  auto* result = reinterpret_cast<uint16_t*>(target);
  if (dtype == DType::kFloat16) {
    Fill(count, result, [=](int64_t i) { return Float16::FromFloat(x[i]); });
  } else {
    Fill(count, result, [=](int64_t i) { return Bfloat16::FromFloat(x[i]); });
  }
}

template <typename From, typename To>
[[gnu::always_inline]] inline bool CastAs(int64_t count, const From* x, To* result) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    return AllWithin<From>(count, x, 0x1p31) &&
           Fill(count, result, [=](int64_t i) { return static_cast<int32_t>(x[i]); });
  } else {
    return Fill(count, result, [=](int64_t i) { return x[i]; });
  }
}

[[GCONV_VECTORISED]] bool CastNumbers(DType from, DType to, int64_t count, const std::byte* source,
                                      std::byte* result) {
  if (to == DType::kBool) {
    return WithType(from, [&]<typename From>(From) __attribute__((always_inline)) {
      const auto* x = reinterpret_cast<const From*>(source);
      return Fill(count, reinterpret_cast<uint8_t*>(result), [=](int64_t i) { return x[i] != 0; });
    });
  }
  return WithType(to, [&]<typename To>(To) __attribute__((always_inline)) {
    auto* target = reinterpret_cast<To*>(result);
    if (from == DType::kBool) {
      return Fill(count, target, [=](int64_t i) { return source[i] != std::byte{0}; });
    }
    return WithType(from, [&]<typename From>(From) __attribute__((always_inline)) {
      return CastAs(count, reinterpret_cast<const From*>(source), target);
    });
  });
}

template <typename T>
[[gnu::always_inline]] inline bool ApplyAs(ElementwiseOp op, int64_t count,
                                           const OperandAddresses& operands, std::byte* result) {
  const auto* condition = reinterpret_cast<const uint8_t*>(operands[0]);
  const auto* x = reinterpret_cast<const T*>(operands[0]);
  const auto* y = reinterpret_cast<const T*>(operands[1]);
  const auto* z = reinterpret_cast<const T*>(operands[2]);
  auto* numbers = reinterpret_cast<T*>(result);
  auto* flags = reinterpret_cast<uint8_t*>(result);
  // Only unsigned arithmetic is defined to wrap.
  using Wrapping = std::conditional_t<std::is_floating_point_v<T>, T,
                                      std::conditional_t<sizeof(T) <= 4, uint32_t, uint64_t>>;
  const auto left = [=](int64_t i) { return static_cast<Wrapping>(x[i]); };
  const auto right = [=](int64_t i) { return static_cast<Wrapping>(y[i]); };
  using enum ElementwiseOp;
  switch (op) {
    case kNeg:
      return Fill(count, numbers, [=](int64_t i) { return -left(i); });
    case kAdd:
      return Fill(count, numbers, [=](int64_t i) { return left(i) + right(i); });
    case kSub:
      return Fill(count, numbers, [=](int64_t i) { return left(i) - right(i); });
    case kMul:
      return Fill(count, numbers, [=](int64_t i) { return left(i) * right(i); });
    case kSign:
      return Fill(count, numbers, [=](int64_t i) {
        return Choose<T>(x[i] > 0, 1, Choose(x[i] < T{}, static_cast<T>(-1), x[i]));
      });
    case kMin:
      return Fill(count, numbers, [=](int64_t i) { return Minimum(x[i], y[i]); });
    case kMax:
      return Fill(count, numbers, [=](int64_t i) { return Maximum(x[i], y[i]); });
    case kEqual:
      return Fill(count, flags, [=](int64_t i) { return x[i] == y[i]; });
    case kLess:
      return Fill(count, flags, [=](int64_t i) { return x[i] < y[i]; });
    case kLessEqual:
      return Fill(count, flags, [=](int64_t i) { return x[i] <= y[i]; });
    case kSelect:
      return Fill(count, numbers, [=](int64_t i) { return Choose(condition[i] != 0, y[i], z[i]); });
    default:
      break;
  }
  if constexpr (std::is_floating_point_v<T>) {
    switch (op) {
      case kAbs:
        return Fill(count, numbers, [=](int64_t i) { return std::fabs(x[i]); });
      case kDiv:
        return Fill(count, numbers, [=](int64_t i) { return x[i] / y[i]; });
      case kSqrt:
        return Fill(count, numbers, [=](int64_t i) { return std::sqrt(x[i]); });
      case kFloor:
        return Fill(count, numbers, [=](int64_t i) { return std::floor(x[i]); });
      case kCeil:
        return Fill(count, numbers, [=](int64_t i) { return std::ceil(x[i]); });
      case kRound:
        return Fill(count, numbers, [=](int64_t i) { return std::nearbyint(x[i]); });
      default:
        return false;
    }
  } else {
    switch (op) {
      case kAnd:
        return Fill(count, numbers, [=](int64_t i) { return x[i] & y[i]; });
      case kOr:
        return Fill(count, numbers, [=](int64_t i) { return x[i] | y[i]; });
      case kXor:
        return Fill(count, numbers, [=](int64_t i) { return x[i] ^ y[i]; });
      default:
        return false;
    }
  }
}

[[GCONV_VECTORISED]] bool ApplyToNumbers(ElementwiseOp op, DType dtype, int64_t count,
                                         const OperandAddresses& operands, std::byte* result) {
  return WithType(dtype, [&]<typename T>(T) __attribute__((always_inline)) {
    return ApplyAs<T>(op, count, operands, result);
  });
}

[[GCONV_VECTORISED]] bool ApplyTranscendental(ElementwiseOp op, int64_t count, const float* x,
                                              float* result) {
  using enum ElementwiseOp;
  switch (op) {
    case kExp:
      return Fill(count, result, [=](int64_t i) { return Exp(x[i]); });
    case kExpm1:
      return Fill(count, result, [=](int64_t i) { return Expm1(x[i]); });
    case kLog:
      return Fill(count, result, [=](int64_t i) { return Log(x[i]); });
    case kLog1p:
      return Fill(count, result, [=](int64_t i) { return Log1p(x[i]); });
    case kSin:
    case kCos:
      return AllWithin(count, x, kLargestAngle) &&
             Fill(count, result,
                  [=, phase = op == kCos ? 0.5 : 0](int64_t i) { return Sine(x[i], phase); });
    case kTanh:
      return Fill(count, result, [=](int64_t i) { return Tanh(x[i]); });
    case kErf:
      return Fill(count, result, [=](int64_t i) { return Erf(x[i]); });
    case kSigmoid:
      return Fill(count, result, [=](int64_t i) { return 1 / (1 + Exp(-x[i])); });
    default:
      return false;
  }
}

[[GCONV_VECTORISED]] bool ApplyToBools(ElementwiseOp op, int64_t count,
                                       const OperandAddresses& operands, std::byte* result) {
  const auto* x = reinterpret_cast<const uint8_t*>(operands[0]);
  const auto* y = reinterpret_cast<const uint8_t*>(operands[1]);
  auto* flags = reinterpret_cast<uint8_t*>(result);
  using enum ElementwiseOp;
  switch (op) {
    case kAnd:
      return Fill(count, flags, [=](int64_t i) { return std::min(x[i], y[i]) != 0; });
    case kOr:
      return Fill(count, flags, [=](int64_t i) { return (x[i] | y[i]) != 0; });
    case kXor:
      return Fill(count, flags, [=](int64_t i) { return (x[i] != 0) != (y[i] != 0); });
    case kEqual:
      return Fill(count, flags, [=](int64_t i) { return (x[i] != 0) == (y[i] != 0); });
    case kSelect:
      return ApplyToNumbers(op, DType::kUInt8, count, operands, result);
    default:
      return false;
  }
}

[[GCONV_VECTORISED]] bool SelectHalves(int64_t count, const OperandAddresses& operands,
                                       std::byte* result) {
  return ApplyAs<uint16_t>(ElementwiseOp::kSelect, count, operands, result);
}

// Returns false if an index is out of range, so that the reference implementation reports it.
[[GCONV_VECTORISED]] bool WrapIndices(int64_t count, const OperandAddresses& operands,
                                      std::byte* result) {
  const auto* index = reinterpret_cast<const int64_t*>(operands[0]);
  const auto* size = reinterpret_cast<const int64_t*>(operands[1]);
  const auto place = [=](int64_t i) {
    return index[i] + Choose<int64_t>(index[i] < 0, size[i], 0);
  };
  int64_t out_of_range = 0;
  for (int64_t i = 0; i < count; ++i) {
    out_of_range += static_cast<uint64_t>(place(i)) >= static_cast<uint64_t>(size[i]) ? 1 : 0;
  }
  return out_of_range == 0 && Fill(count, reinterpret_cast<int64_t*>(result), place);
}

// Arithmetic on f16 or bf16, through f32.
bool ApplyToHalves(ElementwiseOp op, DType dtype, int64_t count, const OperandAddresses& operands,
                   std::byte* result) {
  const prim::ElementwiseOpInfo& info = InfoOf(op);
  if (op == ElementwiseOp::kSelect) {
    return SelectHalves(count, operands, result);
  }
  constexpr int64_t kBlock = 512;
  constexpr int64_t kWidth = sizeof(uint16_t);
  alignas(64) std::array<std::array<float, kBlock>, 2> wide;
  auto* first = reinterpret_cast<std::byte*>(wide[0].data());
  const auto* second = reinterpret_cast<const std::byte*>(wide[1].data());
  for (int64_t start = 0; start < count; start += kBlock) {
    const int64_t length = std::min(kBlock, count - start);
    for (int k = 0; k < info.arity; ++k) {
      HalvesToFloats(dtype, length, operands[k] + start * kWidth, wide[k].data());
    }
    if (info.returns_bool) {
      ApplyElementwise(op, DType::kFloat32, DType::kBool, length, {first, second}, result + start);
    } else {
      ApplyElementwise(op, DType::kFloat32, DType::kFloat32, length, {first, second}, first);
      FloatsToHalves(dtype, length, wide[0].data(), result + start * kWidth);
    }
  }
  return true;
}

bool TryCast(DType from, DType to, int64_t count, const std::byte* source, std::byte* result) {
  if (prim::expr::IsHalfPrecision(from) && to == DType::kFloat32) {
    HalvesToFloats(from, count, source, reinterpret_cast<float*>(result));
    return true;
  }
  if (from == DType::kFloat32 && prim::expr::IsHalfPrecision(to)) {
    FloatsToHalves(to, count, reinterpret_cast<const float*>(source), result);
    return true;
  }
  return CastNumbers(from, to, count, source, result);
}

bool TryApply(ElementwiseOp op, DType dtype, int64_t count, const OperandAddresses& operands,
              std::byte* result) {
  switch (dtype) {
    case DType::kFloat32:
      return ApplyToNumbers(op, dtype, count, operands, result) ||
             ApplyTranscendental(op, count, reinterpret_cast<const float*>(operands[0]),
                                 reinterpret_cast<float*>(result));
    case DType::kFloat16:
    case DType::kBFloat16:
      return ApplyToHalves(op, dtype, count, operands, result);
    case DType::kBool:
      return ApplyToBools(op, count, operands, result);
    default:
      return op == ElementwiseOp::kIndex ? WrapIndices(count, operands, result)
                                         : ApplyToNumbers(op, dtype, count, operands, result);
  }
}

}  // namespace

void ApplyElementwise(ElementwiseOp op, DType from, DType to, int64_t count,
                      const OperandAddresses& operands, std::byte* result) {
  if (op == ElementwiseOp::kCast ? !TryCast(from, to, count, operands[0], result)
                                 : !TryApply(op, from, count, operands, result)) {
    prim::EvaluateElementwise(op, from, to, count, operands, result);
  }
}

}  // namespace gconv::cpu
