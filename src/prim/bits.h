#pragma once

#include "prim/builder.h"

// Bit casts. They are the only way to read or produce the storage-only dtypes, such as float8 and
// int4, which no other primitive accepts.

namespace gconv::prim::expr {

// Reads the bytes of x as another type of the same total size. Either the elements are equally
// wide, or one side is u8 and the other is a float8 or sub-byte dtype.
Value Reinterpret(Value x, const TensorType& type);

bool IsFloat8OrSubByte(DType dtype);

// Convert between a float8 or sub-byte tensor and a u8 tensor that holds the bits of one element in
// each byte. The bits that are passed to FromBitPatterns must fit the dtype.
Value ToBitPatterns(Value x);
Value FromBitPatterns(Value patterns, DType dtype);

// Returns x's bytes in a dtype that backends accept. That is x itself, unless it is storage-only.
Value AsComputable(Value x);

}  // namespace gconv::prim::expr
