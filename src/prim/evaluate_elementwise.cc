#include "prim/evaluate_elementwise.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <type_traits>

#include "base/elements.h"

namespace gconv::prim {
namespace {

// The operations that mean the same on every dtype.
template <typename T>
T Compare(ElementwiseOp op, T x, T y) {
  switch (op) {
    case ElementwiseOp::kCast:
      return x;
    case ElementwiseOp::kSign:
      return x > 0 ? 1 : (x < T{} ? static_cast<T>(-1) : x);
    case ElementwiseOp::kMin:
      return x < y || std::isnan(x) ? x : y;
    case ElementwiseOp::kMax:
      return x > y || std::isnan(x) ? x : y;
    case ElementwiseOp::kEqual:
      return x == y;
    case ElementwiseOp::kLess:
      return x < y;
    case ElementwiseOp::kLessEqual:
      return x <= y;
    default:
      throw std::logic_error("an elementwise op was given a dtype that it does not take");
  }
}

double Compute(ElementwiseOp op, double x, double y) {
  switch (op) {
    case ElementwiseOp::kNeg:
      return -x;
    case ElementwiseOp::kAbs:
      return std::fabs(x);
    case ElementwiseOp::kAdd:
      return x + y;
    case ElementwiseOp::kSub:
      return x - y;
    case ElementwiseOp::kMul:
      return x * y;
    case ElementwiseOp::kDiv:
      return x / y;
    case ElementwiseOp::kRem:
      return std::fmod(x, y);
    case ElementwiseOp::kPow:
      return std::pow(x, y);
    default:
      return Compare(op, x, y);
  }
}

template <typename T>
T Power(T base, T exponent) {
  if (exponent < T{} && base != 1 && base != static_cast<T>(-1)) {
    return 0;
  }
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1) {
    result *= (bits & 1) != 0 ? square : 1;
    square *= square;
  }
  return static_cast<T>(result);
}

template <typename T>
T Divide(ElementwiseOp op, T x, T y) {
  if (y == 0) {
    ThrowRuntimeError(op, static_cast<int64_t>(x), 0);
  }
  // Dividing the lowest integer by -1 would trap.
  if (std::is_signed_v<T> && y == static_cast<T>(-1)) {
    return op == ElementwiseOp::kDiv ? static_cast<T>(-static_cast<uint64_t>(x)) : 0;
  }
  return op == ElementwiseOp::kDiv ? x / y : x % y;
}

int64_t CheckIndex(int64_t index, int64_t size) {
  if (index < -size || index >= size) {
    ThrowRuntimeError(ElementwiseOp::kIndex, index, size);
  }
  return index < 0 ? index + size : index;
}

template <std::integral T>
T Compute(ElementwiseOp op, T x, T y) {
  // Only unsigned arithmetic is defined to wrap.
  const auto left = static_cast<uint64_t>(x);
  const auto right = static_cast<uint64_t>(y);
  switch (op) {
    case ElementwiseOp::kNeg:
      return static_cast<T>(-left);
    case ElementwiseOp::kAbs:
      return static_cast<T>(x < T{} ? -left : left);
    case ElementwiseOp::kAdd:
      return static_cast<T>(left + right);
    case ElementwiseOp::kSub:
      return static_cast<T>(left - right);
    case ElementwiseOp::kMul:
      return static_cast<T>(left * right);
    case ElementwiseOp::kDiv:
    case ElementwiseOp::kRem:
      return Divide(op, x, y);
    case ElementwiseOp::kPow:
      return Power(x, y);
    case ElementwiseOp::kAnd:
      return x & y;
    case ElementwiseOp::kOr:
      return x | y;
    case ElementwiseOp::kXor:
      return x ^ y;
    case ElementwiseOp::kIndex:
      return static_cast<T>(CheckIndex(static_cast<int64_t>(x), static_cast<int64_t>(y)));
    default:
      return Compare(op, x, y);
  }
}

void Select(int64_t width, int64_t count, const std::array<const std::byte*, 3>& operands,
            std::byte* result) {
  for (int64_t i = 0; i < count; ++i) {
    const std::byte* chosen = operands[operands[0][i] != std::byte{0} ? 1 : 2];
    std::copy_n(chosen + i * width, width, result + i * width);
  }
}

}  // namespace

void EvaluateElementwise(ElementwiseOp op, DType from, DType to, int64_t count,
                         const std::array<const std::byte*, 3>& operands, std::byte* result) {
  if (op == ElementwiseOp::kSelect) {
    Select(ByteWidth(to), count, operands, result);
    return;
  }
  const ElementwiseOpInfo& info = InfoOf(op);
  WithWideType(from, [&]<typename T>(T) {
    constexpr int64_t kBlock = 128;
    std::array<std::array<T, kBlock>, 2> wide{};
    for (int64_t start = 0; start < count; start += kBlock) {
      const size_t length = std::min(kBlock, count - start);
      for (int k = 0; k < info.arity; ++k) {
        LoadElements<T>(from, operands[k] + start * ByteWidth(from), {wide[k].data(), length});
      }
      for (size_t i = 0; i < length; ++i) {
        wide[0][i] = info.function != nullptr
                         ? static_cast<T>(info.function(static_cast<double>(wide[0][i])))
                         : Compute(op, wide[0][i], wide[1][i]);
      }
      StoreElements<T>(to, {wide[0].data(), length}, result + start * ByteWidth(to));
    }
  });
}

}  // namespace gconv::prim
