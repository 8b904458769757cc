#pragma once

#include <cstdint>

#include "trace/rules/quantized/affine.h"

// Matmuls and convolutions of 8-bit levels. Where no integer primitive serves, they run on the
// kernels for floats, in parts so short that no sum is rounded, whatever its order.

namespace gconv::trace {

struct ScaledSums {
  // The sums of the products of levels less their zero points. They are whole numbers: in f32 if
  // they are sure to fit, and otherwise in i32, where they wrap. Of 8-bit floats they are any f32.
  Value sums;
  Value scale;  // It broadcasts to the sums.

  // The real numbers that the sums stand for, in f32.
  Value Real() const;
};

// NumPy's matmul. A scale or zero point is a scalar, a vector with an element for each row of the
// left or column of the right, or a tensor like the levels but of depth 1.
ScaledSums ExactMatMul(const QuantizedTensor& left, const QuantizedTensor& right);

// The image's scale and zero point are scalars, and it is padded with that zero point. The weight's
// may also be vectors, with an element for each feature.
ScaledSums ExactConvolution(const QuantizedTensor& image, const QuantizedTensor& weight,
                            const prim::SlidingWindow& window, int64_t groups);

}  // namespace gconv::trace
