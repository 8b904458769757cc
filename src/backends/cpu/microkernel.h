#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

// The microkernel is the inner loop of a matmul on float or double. It multiplies a few rows of the
// left matrix by a packed panel of the right, into a tile of the result that is held in registers.

namespace gconv::cpu {

inline constexpr int64_t kTileRows = 6;
inline constexpr int64_t kMaxTileVectors = 4;
inline constexpr int64_t kMaxTileColumns = 64;

// The ops that are applied to the sums before they leave the registers, in this order. Each is
// optional.
template <typename T>
struct PostOps {
  const T* scale = nullptr;  // One for each column, as is `bias`.
  const T* bias = nullptr;
  const T* addend = nullptr;
  int64_t addend_step = 0;  // From one row to the next.
  const T* low = nullptr;   // A single bound, as is `high`. NaN propagates.
  const T* high = nullptr;

  // Returns the same ops for the sums from this row and column on.
  PostOps From(int64_t row, int64_t column) const {
    const auto moved = [](const T* start, int64_t by) { return start ? start + by : nullptr; };
    return {moved(scale, column),
            moved(bias, column),
            moved(addend, row * addend_step + column),
            addend_step,
            low,
            high};
  }
};

// The arguments of one call. Each row of the left matrix has `taps` segments of `depth` elements.
template <typename T>
struct Tile {
  const T* const* left;  // [taps][kTileRows]
  int64_t left_offset = 0;
  int64_t left_step = 1;
  int64_t taps = 1;
  int64_t depth;
  const T* panel;  // [taps][depth][columns, rounded up to whole vectors]
  int64_t columns;
  T* sums;
  int64_t sums_step;
  bool accumulate = false;  // Whether to add to what `sums` holds.
  PostOps<T> post_ops;
  // The address to prefetch from, and the bytes to advance it by for each row of the panel.
  uintptr_t prefetch = 0;
  int64_t prefetch_step = 0;
};

// The loops for one instruction set, indexed by the rows and vectors of a tile.
template <typename T>
struct Microkernel {
  using Loop = void (*)(const Tile<T>& tile);
  using Loops = std::array<std::array<Loop, kMaxTileVectors>, kTileRows>;

  int64_t lanes;
  int64_t vectors;  // The most in a row of a tile.
  Loops multiply;
  // For depthwise convolutions, on float only: the depth is 1, and each column has its own element
  // of the left row.
  Loops depthwise;

  int64_t Padded(int64_t columns) const { return (columns + lanes - 1) / lanes * lanes; }

  // Returns the width that splits a matrix into the fewest panels, as evenly as possible.
  int64_t PanelWidth(int64_t columns) const {
    const int64_t panels = (columns - 1) / (lanes * vectors) + 1;
    return Padded((columns - 1) / panels + 1);
  }

  Loop Choose(const Loops& loops, int64_t rows, int64_t columns) const {
    return loops[rows - 1][(columns - 1) / lanes];
  }
};

// Returns the microkernels that this processor can run, the fastest first.
template <typename T>
std::span<const Microkernel<T>> Microkernels();

// Returns thread-local memory, which grows as needed and is valid until the next call.
std::byte* ThreadScratch(int64_t bytes);

}  // namespace gconv::cpu
