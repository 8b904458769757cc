#pragma once

#include "backends/cuda/command.h"

namespace gconv::cuda {

// Returns the arguments for all of the step's positions, except for the addresses. Missing axes
// come first, and have size 1.
inline WindowArguments WindowArgumentsOf(const prim::SlidingWindow& window,
                                         const schedule::Step& step) {
  const Shape& input = step.inputs[0].shape;
  const Shape& output = step.output.shape;
  WindowArguments arguments = {.positions = ElementCount(output) / output[1], .channels = input[1]};
  const size_t rank = window.sizes.size();
  for (size_t i = 0; i < rank; ++i) {
    arguments.axes[kWindowAxes - rank + i] = {.input_size = input[2 + i],
                                              .output_size = output[2 + i],
                                              .taps = window.sizes[i],
                                              .stride = window.strides[i],
                                              .dilation = window.dilations[i],
                                              .padding = window.pads_before[i]};
  }
  return arguments;
}

}  // namespace gconv::cuda
