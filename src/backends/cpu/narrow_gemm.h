#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include "backends/cpu/gemm.h"
#include "backends/cpu/narrow_kernel.h"
#include "gconv/dtype.h"

// A matmul or convolution with a weight in one of the narrow formats.

namespace gconv::cpu {

// The scales or zero points of a weight. Distances are counted in elements.
struct BlockParameters {
  DType dtype;
  int64_t column_step;
  int64_t block_step;
};

// A weight as it is stored. Element k of tap t of a column is at t + k * row_step.
struct NarrowWeight {
  NarrowFormat format;
  DType dtype;
  int64_t columns;
  int64_t taps = 1;
  int64_t depth;
  int64_t row_step;
  int64_t column_step;
  int64_t block_size;  // A multiple of ElementsPerWord. A weight with no scales has one block.
  BlockParameters scales = {};
  std::optional<BlockParameters> zero_points;

  int64_t blocks() const { return CeilDiv(depth, block_size); }
  int64_t steps() const { return block_size / ElementsPerWord(format); }
  int64_t PanelBytes(int64_t width) const;
  int64_t PackedBytes(int64_t width) const { return CeilDiv(columns, width) * PanelBytes(width); }
};

// The addresses of a weight's elements, scales and zero points, which need no alignment.
using WeightParts = std::array<const std::byte*, 3>;

void PackNarrowPanels(const NarrowWeight& weight, const WeightParts& parts, int64_t width,
                      std::byte* panels);

// Returns what PackedWeight::Recipe::locate needs, or null if packing does more than move words.
std::function<int64_t(int64_t)> NarrowWordLocator(const NarrowWeight& weight, int64_t width);

struct NarrowOperands {
  int64_t rows;
  const std::byte* left;  // Row-major f32, or for kIntegers 8-bit rows or pixels.
  const Taps* window = nullptr;
  // For kIntegers: the left's dtype and zero point, and whether the sums are rounded to f32.
  bool left_is_signed = false;
  std::byte left_zero_point{};
  bool rounds_to_float = true;
  const std::byte* panels;
  float* result;  // If it is null, the sums go to scratch memory, where `done` must take them.
  PostOps<float> post_ops;
  // If set, called on each part while it is in the cache, with the start of that part's first row.
  std::function<void(Block, const float* sums)> done;
};

void RunNarrowGemm(const NarrowWeight& weight, const NarrowOperands& operands,
                   const NarrowKernel& kernel);

}  // namespace gconv::cpu
