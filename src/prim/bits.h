#pragma once

#include "prim/builder.h"

// Expressions on the bits of elements. They are the only way into and out of the dtypes that no
// other primitive takes.

namespace gconv::prim::expr {

// The same bytes as another type, which has as many. Either the elements are equally wide, or one
// side is u8 and the other is coded.
Value Reinterpret(Value x, const TensorType& type);

// Whether it is a float of 8 bits, or a number of fewer. Each element's bits are then its code.
bool IsCoded(DType dtype);

// The code of each element of a coded tensor as u8, and back. A code must fit the dtype.
Value CodesOf(Value x);
Value FromCodes(Value codes, DType dtype);

// A tensor that a backend can hold, with x's bytes: x itself, unless gconv only stores its dtype.
Value AsComputable(Value x);

}  // namespace gconv::prim::expr
