#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "gconv/dtype.h"

namespace gconv {

enum class DTypeKind { kUndefined, kBool, kSigned, kUnsigned, kFloat, kComplex, kString };

DTypeKind KindOf(DType dtype);

// The size of one element in bits. It is 0 for kString and kUndefined.
int BitWidth(DType dtype);

// The size of one element in bytes. Not for sub-byte dtypes.
inline int64_t ByteWidth(DType dtype) {
  return BitWidth(dtype) / 8;
}

inline bool IsFloat(DType dtype) {
  return KindOf(dtype) == DTypeKind::kFloat;
}

inline bool IsInteger(DType dtype) {
  return KindOf(dtype) == DTypeKind::kSigned || KindOf(dtype) == DTypeKind::kUnsigned;
}

// Whether gconv computes with this dtype, rather than only storing it: bool, the integers of 8 to
// 64 bits and the floats of 16 to 64.
bool IsArithmetic(DType dtype);

// The inverses of the enum's values and of DTypeName.
std::optional<DType> DTypeFromCode(int64_t code);
std::optional<DType> DTypeFromName(std::string_view name);

}  // namespace gconv
