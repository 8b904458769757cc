#pragma once

#include "prim/builder.h"

// Conversions that take in the floats of 8 and 4 bits and the integers of 4 and 2.

namespace gconv::trace {

// How a number that a narrow float does not hold becomes one that it does.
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
