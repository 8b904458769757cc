#include "lower/infer/promotion.h"

#include <array>
#include <cstddef>
#include <optional>

#include "base/dtype.h"
#include "base/error.h"

namespace gconv::lower::infer {
namespace {

int Category(DType dtype) {
  return IsFloat(dtype) ? 2 : static_cast<int>(IsInteger(dtype));
}

bool IsWideUnsigned(DType dtype) {
  return KindOf(dtype) == DTypeKind::kUnsigned && dtype != DType::kUInt8;
}

// torch.promote_types.
DType PromoteTypes(DType a, DType b) {
  if (a == b) {
    return a;
  }
  const bool has_float = IsFloat(a) || IsFloat(b);
  if (!IsArithmetic(a) || !IsArithmetic(b) ||
      (!has_float && (IsWideUnsigned(a) || IsWideUnsigned(b)))) {
    Fail(ErrorCode::kUnsupported, "{} and {} have no common dtype", DTypeName(a), DTypeName(b));
  }
  if (Category(a) != Category(b)) {
    return Category(a) > Category(b) ? a : b;
  }
  if (BitWidth(a) != BitWidth(b)) {
    return BitWidth(a) > BitWidth(b) ? a : b;
  }
  return has_float ? DType::kFloat32 : DType::kInt16;  // f16 with bf16, or i8 with u8.
}

}  // namespace

DType ResultType(std::span<const PromotionOperand> operands) {
  std::array<std::optional<DType>, 3> by_priority;
  for (auto [dtype, priority] : operands) {
    if (priority == Priority::kNumber && IsFloat(dtype)) {
      dtype = DType::kFloat32;
    }
    std::optional<DType>& common = by_priority.at(static_cast<size_t>(priority));
    common = PromoteTypes(common.value_or(dtype), dtype);
  }
  std::optional<DType> result;
  for (const std::optional<DType> dtype : by_priority) {
    if (dtype && (!result || Category(*dtype) >= Category(*result))) {
      result = dtype;
    }
  }
  if (!result) {
    Fail(ErrorCode::kBadFile, "it has no operands");
  }
  return *result;
}

}  // namespace gconv::lower::infer
