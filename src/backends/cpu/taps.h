#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "schedule/schedule.h"

namespace gconv::cpu {

// A convolution or pooling window over a channels-last input, with its spatial axes padded out to
// three. A tap is one element of the window. A pixel is one position of one image, and holds every
// channel.
class Taps {
 public:
  Taps(const schedule::Step& step, const prim::SlidingWindow& window) {
    const size_t skipped = axes_.size() - window.sizes.size();
    for (size_t i = 0; i < window.sizes.size(); ++i) {
      axes_[skipped + i] = {
          step.inputs[0].shape[i + 2], step.output.shape[i + 2], window.sizes[i],
          window.strides[i],           window.dilations[i],      window.pads_before[i]};
    }
  }

  // The number of consecutive taps that read adjacent pixels.
  int64_t line() const { return axes_.back().dilation == 1 ? axes_.back().size : 1; }

  // If `count` output pixels lie in one line and touch no padding, returns their first input pixel.
  std::optional<int64_t> FirstInputIfUnpadded(int64_t pixel, int64_t count) const {
    int64_t source = 0;
    int64_t step = 1;
    for (size_t i = axes_.size(); i-- > 0; count = 1) {
      const Axis& axis = axes_[i];
      const int64_t position = TakePosition(axis, pixel);
      const int64_t first = position * axis.stride - axis.pad;
      const int64_t last = first + (count - 1) * axis.stride + (axis.size - 1) * axis.dilation;
      if (position + count > axis.output || first < 0 || last >= axis.input) {
        return std::nullopt;
      }
      source += first * step;
      step *= axis.input;
    }
    return source + pixel * step;
  }

  // Calls `visit(tap, input pixel)` for each tap of an output pixel's window, except in the
  // padding.
  template <typename Visit>
  void ForEach(int64_t pixel, Visit visit) const {
    std::array<int64_t, 3> first{};
    for (size_t i = axes_.size(); i-- > 0;) {
      first[i] = TakePosition(axes_[i], pixel) * axes_[i].stride - axes_[i].pad;
    }
    const auto along = [&](size_t i, int64_t tap, int64_t source, const auto& next) {
      const Axis& axis = axes_[i];
      for (int64_t k = 0; k < axis.size; ++k) {
        if (const int64_t at = first[i] + k * axis.dilation; at >= 0 && at < axis.input) {
          next(tap * axis.size + k, source * axis.input + at);
        }
      }
    };
    along(0, 0, pixel, [&](int64_t plane_tap, int64_t plane) {
      along(1, plane_tap, plane,
            [&](int64_t row_tap, int64_t row) { along(2, row_tap, row, visit); });
    });
  }

 private:
  struct Axis {
    int64_t input = 1;
    int64_t output = 1;
    int64_t size = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t pad = 0;
  };

  // Returns a pixel's position along an axis, and leaves its number over the earlier ones.
  static int64_t TakePosition(const Axis& axis, int64_t& pixel) {
    const int64_t whole = pixel;
    pixel = whole < axis.output ? 0 : whole / axis.output;  // A division is slow.
    return whole - pixel * axis.output;
  }

  std::array<Axis, 3> axes_;
};

}  // namespace gconv::cpu
