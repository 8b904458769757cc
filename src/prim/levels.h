#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/array.h"
#include "base/dtype.h"
#include "prim/ops.h"

// How the quantised and integer primitives read their levels.

namespace gconv::prim {

inline int MiddleLevel(DType levels) {
  return 1 << (BitWidth(levels) - 1);
}

// The bit that turns a signed level into an unsigned one, or 0 if the dtype is unsigned.
inline int SignBit(DType levels) {
  return KindOf(levels) == DTypeKind::kSigned ? MiddleLevel(levels) : 0;
}

// Returns the bits of one of the levels of 4 or 8 bits that are packed into `bytes`.
inline int LevelBits(const std::byte* bytes, int bits, int64_t index) {
  return static_cast<int>(bytes[index * bits / 8]) >> (index * bits % 8) & ((1 << bits) - 1);
}

// Returns the f32 weight [1, depth, columns] that the operands after the first stand for.
Array DequantizedWeight(const QuantizedMatMul& op, std::span<const Array> operands,
                        int64_t columns);

// Returns the first two operands of an integer primitive in i64, less their zero points.
std::array<Array, 2> CenteredOperands(std::span<const Array> operands);

}  // namespace gconv::prim
