#include "standin/convolution.h"

#include <span>
#include <vector>

#include "base/elements.h"
#include "base/multi_index.h"
#include "standin/gemm.h"

namespace gconv::standin {
namespace {

constexpr int64_t kPadding = -1;

std::span<const int64_t> Spatial(const Shape& values) {
  return std::span(values).subspan(2);
}

// Where each spatial position lies within one channel.
Shape OffsetsOf(const StridedTensor& tensor) {
  Shape offsets;
  ForEachIndex(Spatial(tensor.shape),
               [&](const Shape& index) { offsets.push_back(Dot(index, Spatial(tensor.strides))); });
  return offsets;
}

// For each position of y, and each tap, where it reads within one channel of x.
Shape SourcesOf(const Convolution& conv) {
  Shape sources;
  ForEachIndex(Spatial(conv.y.shape), [&](const Shape& position) {
    ForEachIndex(Spatial(conv.w.shape), [&](const Shape& tap) {
      int64_t offset = 0;
      for (size_t i = 0; i < tap.size() && offset != kPadding; ++i) {
        const int64_t place =
            position[i] * conv.strides[i] + tap[i] * conv.dilations[i] - conv.pads_before[i];
        const bool inside = place >= 0 && place < conv.x.shape[2 + i];
        offset = inside ? offset + place * conv.x.strides[2 + i] : kPadding;
      }
      sources.push_back(offset);
    });
  });
  return sources;
}

// A matrix with a column for each group of `taps` offsets, and a row for each channel and tap.
std::vector<double> Columns(const double* values, const Shape& offsets, int64_t taps,
                            int64_t channels, int64_t channel_stride) {
  std::vector<double> matrix;
  matrix.reserve(offsets.size() * channels);
  for (size_t first = 0; first < offsets.size(); first += taps) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (const int64_t offset : std::span(offsets).subspan(first, taps)) {
        matrix.push_back(offset == kPadding ? 0 : values[offset + channel * channel_stride]);
      }
    }
  }
  return matrix;
}

}  // namespace

int64_t StridedTensor::extent() const {
  int64_t last = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    last += (shape[axis] - 1) * strides[axis];
  }
  return last + 1;
}

std::vector<double> Load(DType dtype, const StridedTensor& tensor) {
  std::vector<double> values(tensor.extent());
  LoadElements<double>(dtype, tensor.data, values);
  return values;
}

std::vector<double> Convolve(const Convolution& conv) {
  const std::vector<double> x = Load(conv.dtype, conv.x);
  const std::vector<double> w = Load(conv.dtype, conv.w);
  std::vector<double> y(conv.y.extent());
  const Shape sources = SourcesOf(conv);
  const Shape taps = OffsetsOf(conv.w);
  const Shape targets = OffsetsOf(conv.y);
  const int64_t channels = conv.w.shape[1];
  const int64_t groups = conv.x.shape[1] / channels;
  const int64_t features = conv.w.shape[0] / groups;
  const int64_t depth = channels * std::ssize(taps);
  const int64_t positions = std::ssize(targets);

  Shape filter_offsets;
  for (int64_t feature = 0; feature < features; ++feature) {
    for (const int64_t tap : taps) {
      filter_offsets.push_back(feature * conv.w.strides[0] + tap);
    }
  }
  const auto bytes = [](std::vector<double>& values) {
    return std::as_writable_bytes(std::span(values)).data();
  };
  ForEachIndex(Shape{conv.x.shape[0], groups}, [&](const Shape& index) {
    const int64_t image = index[0];
    const int64_t group = index[1];
    std::vector<double> filters = Columns(&w[group * features * conv.w.strides[0]], filter_offsets,
                                          std::ssize(taps), channels, conv.w.strides[1]);
    std::vector<double> patches =
        Columns(&x[image * conv.x.strides[0] + group * channels * conv.x.strides[1]], sources,
                std::ssize(taps), channels, conv.x.strides[1]);
    std::vector<double> product(features * positions);
    Gemm<double>(DType::kFloat64, {bytes(filters), depth, features, depth, true, conv.tf32},
                 {bytes(patches), depth, positions, depth, false, conv.tf32},
                 {bytes(product), features, positions, features, false});
    for (int64_t i = 0; i < std::ssize(product); ++i) {
      const int64_t feature = group * features + i % features;
      y[image * conv.y.strides[0] + feature * conv.y.strides[1] + targets[i / features]] =
          product[i];
    }
  });
  return y;
}

}  // namespace gconv::standin
