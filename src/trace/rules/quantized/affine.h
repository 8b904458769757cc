#pragma once

#include <cstddef>
#include <cstdint>

#include "trace/rules/call.h"

// Affine quantisation. A quantised value, called a level, stands for the real number
// (level - zero point) * scale.

namespace gconv::trace {

// A scale and a zero point, in f32. To be applied, each must broadcast to the tensor.
struct QuantParams {
  Value scale;
  Value zero_point;

  // The same, with both members rearranged by `arrange`.
  template <typename Arrange>
  QuantParams Arranged(Arrange arrange) const {
    return {arrange(scale), arrange(zero_point)};
  }
};

struct QuantizedTensor {
  Value levels;
  QuantParams params;
};

// The least and greatest numbers of an integer dtype of up to 32 bits.
struct Limits {
  double lowest;
  double highest;
};
Limits LimitsOf(DType dtype);

// Inputs as f32. One of a single element becomes a scalar, and an absent zero point is 0. A zero
// point must be of `dtype`, that of its levels.
Value ReadScale(Call& call, size_t index);
Value ReadZeroPoint(Call& call, size_t index, DType dtype);

// Inputs `first` and the next, which must have one element each: a scale and a zero point.
QuantParams ReadPerTensor(Call& call, size_t first, DType dtype);

// Levels, their scales and their zero points: these inputs, or `first` and the next two.
QuantizedTensor ReadOperand(Call& call, size_t levels, size_t scale, size_t zero_point);
QuantizedTensor ReadOperand(Call& call, size_t first);

// A parameter that is a scalar or has an element for each place along `axis` of `shape`.
Value PerAxis(Value parameter, const Shape& shape, size_t axis);

// A parameter that is a scalar or has `shape`, but for one element to each block along `axis`. The
// last block may be short.
Value PerBlock(Value parameter, const Shape& shape, size_t axis, int64_t block_size);

// levels - zero_point, and that times the scale, in f32.
Value Centered(Value levels, Value zero_point);
Value Dequantize(Value levels, const QuantParams& params);

// The levels nearest to `steps` + `zero_point`, with halves rounded to even before the sum.
// `saturate` applies to floats, since integers always do.
Value NearestLevels(Value steps, Value zero_point, DType dtype, bool saturate = true);

// The levels nearest to an f32 tensor.
Value Quantize(Value x, const QuantParams& params, DType dtype);

// u8 levels that span the numbers of a float tensor, and 0.
QuantizedTensor QuantizeDynamically(Value x);

}  // namespace gconv::trace
