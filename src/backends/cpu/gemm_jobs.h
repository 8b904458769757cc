#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "backends/cpu/gemm.h"
#include "backends/cpu/task.h"
#include "base/parallel.h"

// How a Gemm is shared out among threads, and how each finds the rows of its left matrix.

namespace gconv::cpu {

inline constexpr int64_t kLeftBytes = int64_t{384} << 10;
inline constexpr int64_t kResultBytes = int64_t{256} << 10;
inline constexpr int64_t kMinJobTiles = 22;
inline constexpr int64_t kMaxJobTiles = 128;

inline bool IsWorthThreads(const Gemm& gemm) {
  constexpr double kFewestMultiplies = 1 << 17;
  return static_cast<double>(gemm.batch * gemm.rows * gemm.columns) *
             static_cast<double>(gemm.taps * gemm.depth) >=
         kFewestMultiplies;
}

// Splits each result matrix into jobs. Jobs that share rows have consecutive numbers.
class Jobs {
 public:
  Jobs(const Gemm& gemm, int64_t width, int64_t left_size, int64_t result_size)
      : gemm_(gemm),
        width_(width),
        tiles_(CeilDiv(gemm.rows, kTileRows)),
        panels_(CeilDiv(gemm.columns, width)) {
    const int64_t left_row = gemm.depthwise ? gemm.columns : gemm.taps * gemm.depth;
    const int64_t fitting = kLeftBytes / (left_row * left_size * kTileRows);
    const int64_t whole = kResultBytes / (gemm.columns * result_size * kTileRows);
    // Fewer tiles would finish a slab before memory could supply the next.
    const int64_t tiles = std::clamp(std::min(fitting, whole), kMinJobTiles, kMaxJobTiles);
    row_cuts_ = CeilDiv(tiles_, tiles);
    const int64_t panel_bytes = CeilDiv(tiles_, row_cuts_) * kTileRows * width * result_size;
    column_cuts_ = CeilDiv(panels_, std::max<int64_t>(kResultBytes / panel_bytes, 1));
    BalanceThreads();
  }

  int64_t count() const { return gemm_.batch * row_cuts_ * column_cuts_; }
  int64_t most_tiles() const { return CeilDiv(tiles_, row_cuts_); }
  int64_t Batch(int64_t job) const { return job / column_cuts_ % gemm_.batch; }

  Block Part(int64_t job) const {
    const auto row = [&](int64_t cut) {
      return std::min(tiles_ * cut / row_cuts_ * kTileRows, gemm_.rows);
    };
    const auto column = [&](int64_t cut) {
      return std::min(panels_ * cut / column_cuts_ * width_, gemm_.columns);
    };
    const int64_t down = job / column_cuts_ / gemm_.batch;
    const int64_t across = job % column_cuts_;
    return {row(down), row(down + 1), column(across), column(across + 1)};
  }

 private:
  // Threads share the smaller operand and split the larger, if it splits evenly enough.
  void BalanceThreads() {
    const int64_t threads = ThreadCount();
    const int64_t wanted = threads / std::gcd(threads, gemm_.batch * row_cuts_);
    const auto use = [&](int64_t parts) { return 100 * parts / (CeilDiv(parts, wanted) * wanted); };
    const int64_t favour = gemm_.columns > gemm_.rows && !gemm_.depthwise ? 8 : -8;
    if (use(panels_) + favour > use(CeilDiv(tiles_, row_cuts_))) {
      column_cuts_ = std::min(CeilDiv(column_cuts_, wanted) * wanted, panels_);
    } else {
      const int64_t multiple = threads / std::gcd(threads, gemm_.batch);
      row_cuts_ = std::min(CeilDiv(row_cuts_, multiple) * multiple, tiles_);
    }
  }

  const Gemm& gemm_;
  int64_t width_;
  int64_t tiles_;
  int64_t panels_;
  int64_t row_cuts_;
  int64_t column_cuts_;
};

// The indirection buffer: pointers to the segments of a job's left rows, in the first matrix of the
// batch. Tiles that touch no padding differ only by an offset, and share one table.
template <typename T>
class LeftRows {
 public:
  struct Entry {
    const T* const* table;
    int64_t offset;
    bool joined;  // Whether each segment is a whole line of the window, rather than one tap.
  };

  static int64_t Bytes(const Gemm& gemm, int64_t tiles) {
    return tiles * gemm.taps * kTileRows * sizeof(T*) + CountZeros(gemm) * sizeof(T);
  }

  // `zero` is the padding. `may_join` says that the kernel takes the whole depth at once.
  LeftRows(const Gemm& gemm, int64_t tiles, std::byte* memory, T zero, bool may_join)
      : gemm_(gemm),
        tables_(reinterpret_cast<const T**>(memory)),
        zeros_(reinterpret_cast<T*>(tables_ + tiles * gemm.taps * kTileRows)) {
    std::fill_n(zeros_, CountZeros(gemm), zero);
    // Adjacent taps are joined, since a segment of only three channels would be mostly overhead.
    const bool adjacent =
        gemm.window != nullptr && !gemm.depthwise && gemm.left_segment_step == gemm.depth;
    line_ = adjacent && may_join ? gemm.window->line() : 1;
  }

  int64_t line() const { return line_; }
  const Entry& operator[](int64_t tile) const { return entries_[tile]; }

  void Locate(const T* left, int64_t begin, int64_t end) {
    const T** next = tables_;
    std::optional<Entry> shared;
    for (int64_t row = begin, tile = 0; row < end; row += kTileRows, ++tile) {
      const int64_t rows = std::min(kTileRows, end - row);
      const std::optional<int64_t> start =
          gemm_.window ? gemm_.window->FirstInputIfUnpadded(row, rows) : row;
      if (start && shared) {
        entries_[tile] = *shared;
        entries_[tile].offset += *start * gemm_.left_segment_step;
        continue;
      }
      Fill(left, row, rows, next);
      entries_[tile] = {next, 0, start.has_value()};
      if (start) {
        for (int64_t tap = line_; line_ > 1 && tap < gemm_.taps; tap += line_) {
          std::copy_n(next + tap * kTileRows, kTileRows, next + tap / line_ * kTileRows);
        }
        shared = {next, -*start * gemm_.left_segment_step, true};
      }
      next += gemm_.taps * kTileRows;
    }
  }

 private:
  static int64_t CountZeros(const Gemm& gemm) {
    return gemm.window != nullptr ? gemm.left_segment_step : 0;
  }

  void Fill(const T* left, int64_t first, int64_t rows, const T** table) const {
    const int64_t step = gemm_.left_segment_step;
    std::fill_n(table, gemm_.taps * kTileRows, zeros_);
    for (int64_t row = 0; row < rows; ++row) {
      const auto set = [&](int64_t tap, int64_t segment) {
        table[tap * kTileRows + row] = left + segment * step;
      };
      gemm_.window ? gemm_.window->ForEach(first + row, set) : set(0, first + row);
    }
  }

  const Gemm& gemm_;
  const T** tables_;
  T* zeros_;
  int64_t line_;
  std::array<Entry, kMaxJobTiles> entries_;
};

}  // namespace gconv::cpu
