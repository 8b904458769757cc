#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

// The inner loop of a matrix product, on float or double: a few rows of the left matrix meet a
// panel of the right in a tile of the result that is held in registers.

namespace gconv::cpu {

inline constexpr int64_t kTileRows = 6;
inline constexpr int64_t kMostTileVectors = 4;
inline constexpr int64_t kWidestTile = 64;

// What is done to sums on their way out of the registers, in this order. Any part may be absent.
template <typename T>
struct Finish {
  const T* scale = nullptr;  // One for each column, as is `bias`.
  const T* bias = nullptr;
  const T* addend = nullptr;
  int64_t addend_step = 0;  // From one row to the next.
  const T* low = nullptr;   // A single bound, as is `high`. NaN passes them.
  const T* high = nullptr;

  // The same for the sums from this row and column on.
  Finish From(int64_t row, int64_t column) const {
    const auto moved = [](const T* start, int64_t by) { return start ? start + by : nullptr; };
    return {moved(scale, column),
            moved(bias, column),
            moved(addend, row * addend_step + column),
            addend_step,
            low,
            high};
  }
};

// Each row of the left matrix comes in `taps` pieces of `depth` elements.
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
  Finish<T> finish;
  // Memory to bring into the cache meanwhile, so many bytes for each row of the panel.
  uintptr_t ahead = 0;
  int64_t ahead_step = 0;
};

// The loops for one instruction set, by their rows and vectors.
template <typename T>
struct TileKernel {
  using Loop = void (*)(const Tile<T>& tile);
  using Loops = std::array<std::array<Loop, kMostTileVectors>, kTileRows>;

  int64_t lanes;
  int64_t vectors;  // The most in a row of a tile.
  Loops multiply;
  // For depthwise convolutions, on float only: the depth is 1, and each column has its own element
  // of the left row.
  Loops weigh;

  int64_t Padded(int64_t columns) const { return (columns + lanes - 1) / lanes * lanes; }

  // The width that cuts a matrix into the fewest panels, as evenly as may be.
  int64_t PanelWidth(int64_t columns) const {
    const int64_t panels = (columns - 1) / (lanes * vectors) + 1;
    return Padded((columns - 1) / panels + 1);
  }

  Loop Choose(const Loops& loops, int64_t rows, int64_t columns) const {
    return loops[rows - 1][(columns - 1) / lanes];
  }
};

// Those that this processor can run, the fastest first.
template <typename T>
std::span<const TileKernel<T>> TileKernels();

// This thread's own memory, which grows as needed and is kept. It lasts until the next call.
std::byte* ThreadScratch(int64_t bytes);

}  // namespace gconv::cpu
