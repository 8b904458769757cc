#pragma once

#include "prim/builder.h"

// Casts between any dtypes, including float8 and the sub-byte floats and integers.

namespace gconv::trace {

// How a number is rounded to a float of 8 or 4 bits.
struct Rounding {
  enum class Direction : uint8_t { kUp, kDown, kNearest };

  // Whether one out of range becomes the nearest in range, rather than infinity or NaN.
  bool saturate = true;
  // For f8e8m0 alone. The other dtypes round to the nearest, and halves to even.
  Direction direction = Direction::kUp;
};

// ONNX's Cast.
prim::expr::Value Convert(prim::expr::Value x, DType dtype, Rounding rounding = {});

}  // namespace gconv::trace
