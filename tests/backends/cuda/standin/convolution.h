#pragma once

#include <cstddef>
#include <vector>

#include "base/shape.h"
#include "gconv/dtype.h"

namespace gconv::standin {

// As cuDNN describes one: [batch or features, channels, spatial axes...], with any strides.
struct StridedTensor {
  Shape shape;
  Shape strides;
  std::byte* data = nullptr;

  // From the first element to the last.
  int64_t extent() const;
};

struct Convolution {
  DType dtype;
  StridedTensor x;
  StridedTensor w;  // With fewer channels than x, it makes groups.
  StridedTensor y;
  Shape strides;
  Shape dilations;
  Shape pads_before;
  bool tf32;
};

// All the elements from the first to the last.
std::vector<double> Load(DType dtype, const StridedTensor& tensor);

// Returns the cross-correlation of x with w, as Load would return y. That needs no data.
std::vector<double> Convolve(const Convolution& convolution);

}  // namespace gconv::standin
