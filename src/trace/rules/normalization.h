#pragma once

#include <cstdint>
#include <span>

#include "trace/rules/call.h"

// Softmax and the norms. ONNX defines several of these by formulas that lose precision far from
// zero, so each has a rule.

namespace gconv::trace {

// The reduced axes stay, with size 1.
struct Statistics {
  Value mean;
  Value variance;

  // One over the standard deviation.
  Value Gain(double epsilon) const;
};

// Without `center` the mean counts as 0.
Statistics StatisticsOf(Value x, std::span<const size_t> axes, bool center = true);

// Normalises each group of the channels of [batch, channels, ...], then scales and shifts each of
// `units` runs of channels.
Value NormalizeGroups(Value x, int64_t groups, int64_t units, Value scale, Value shift,
                      double epsilon);

}  // namespace gconv::trace
