#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "backends/cpu/microkernel.h"

// The inner loops for weights that are narrower than f32, and stay so in memory. Each multiplies up
// to kTileRows rows by one panel, so the same loops serve for decoding and for prefill.
//
// A panel has a fixed number of columns, and consists of 32-bit words. A word holds consecutive
// elements of one column, and a step is a row of words. The panel of a quantised weight is cut into
// blocks, each followed by a row of f32 scales, and ends with a row of u8 zero points for each
// block, if it has any. That of an integer weight ends with each column's sum, in i32.

namespace gconv::cpu {

enum class NarrowFormat : uint8_t {
  // These take rows of f32. A step of f16 has the first halves of its words, and then the second.
  kFloat16,
  kBFloat16,
  kBlocks4,  // Unsigned levels of 4 bits.
  kBlocks8,
  // These take rows that QuantizeRow has written.
  kRoundedBlocks4,
  kRoundedBlocks8,
  // Signed bytes. It takes rows of u8 or i8.
  kIntegers,
};

constexpr int ElementsPerWord(NarrowFormat format) {
  using enum NarrowFormat;
  if (format == kFloat16 || format == kBFloat16) {
    return 2;
  }
  return format == kBlocks4 || format == kRoundedBlocks4 ? 8 : 4;
}

constexpr bool HasRoundedRows(NarrowFormat format) {
  return format == NarrowFormat::kRoundedBlocks4 || format == NarrowFormat::kRoundedBlocks8;
}

constexpr bool HasScales(NarrowFormat format) {
  return HasRoundedRows(format) || format == NarrowFormat::kBlocks4 ||
         format == NarrowFormat::kBlocks8;
}

// What precedes the i8 levels of each block of a rounded row.
struct RoundedBlock {
  float scale;
  int32_t negated_sum;  // Of the levels.
};

// Rounds blocks of x to 8 bits. The levels of a word's low nibbles come before those of its high.
void QuantizeRow(NarrowFormat format, const float* x, int64_t blocks, int64_t block_size,
                 std::byte* row);

// The arguments of one call. For kIntegers, a block is a tap of a convolution's window.
struct NarrowTile {
  const std::byte* const* left;  // [taps][kTileRows]
  int64_t left_offset = 0;
  int64_t blocks = 1;
  int64_t steps;  // In each block.
  const std::byte* panel;
  bool has_zero_points = false;
  // For kIntegers.
  uint32_t left_sign_bits = 0;   // What makes a word of the left row unsigned.
  int32_t left_zero_point = 0;   // After that.
  bool rounds_to_float = false;  // Otherwise the sums stay i32.
  float* sums;                   // [rows][width]
};

struct NarrowKernel {
  using Loop = void (*)(const NarrowTile& tile);

  int64_t width;
  std::array<Loop, kTileRows> by_rows;
};

// Returns the kernels that this processor can run, the fastest first.
std::span<const NarrowKernel> NarrowKernels(NarrowFormat format);

// Copies the first columns of a tile's sums to the result, through the PostOps.
void StoreSums(const float* sums, int64_t width, int64_t rows, int64_t columns,
               const PostOps<float>& post_ops, float* result, int64_t result_step);

}  // namespace gconv::cpu
