#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "schedule/schedule.h"

namespace gconv::cuda {

enum class Activation : uint8_t { kNone, kRelu, kTanhGelu };

// The epilogue that the libraries have: activation(result + residual + bias), all in one dtype.
struct EpiloguePattern {
  // Each is one of the step's inputs, and is aligned for the widest access.
  std::optional<size_t> residual;  // Laid out as the output is.
  std::optional<size_t> bias;      // With an element for each column.
  Activation activation = Activation::kNone;
};

// Matches any spelling of it, with any casts to f32 and back. A step with no epilogue matches too.
std::optional<EpiloguePattern> MatchEpilogue(const schedule::Step& step);

}  // namespace gconv::cuda
