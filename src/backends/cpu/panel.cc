#include "backends/cpu/panel.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/transpose.h"
#include "backends/cpu/vector_math.h"

namespace gconv::cpu {
namespace {

// Walks the panel's rows in the order that the source has them.
template <typename T>
class PanelRows {
 public:
  PanelRows(const Columns& columns, int64_t width, T* panel)
      : taps_(columns.taps), tap_step_(columns.depth * width), width_(width), first_(panel) {}

  T* Next() {
    T* const row = first_ + tap_ * tap_step_;
    if (++tap_ == taps_) {
      tap_ = 0;
      first_ += width_;
    }
    return row;
  }

 private:
  int64_t taps_;
  int64_t tap_step_;
  int64_t width_;
  T* first_;
  int64_t tap_ = 0;
};

// Copies the columns from `begin` on, a row at a time.
template <typename T>
[[gnu::always_inline]] inline void CopyRows(const Columns& columns, int64_t begin, int64_t width,
                                            T* panel) {
  constexpr int64_t kSize = sizeof(T);
  constexpr int64_t kRowsAhead = 8;
  const auto [first, count, taps, depth, row_step, column_step] = columns;
  PanelRows targets(columns, width, panel);
  for (int64_t row = 0; row < taps * depth; ++row) {
    const std::byte* source = first + row * row_step * kSize;
    T* const target = targets.Next();
    if (column_step == 1) {
      // The hardware prefetcher does not follow rows that lie pages apart.
      const int64_t prefetch = std::min(kRowsAhead, taps * depth - 1 - row) * row_step * kSize;
      for (int64_t line = 0; line < count * kSize; line += 64) {
        __builtin_prefetch(source + prefetch + line);
      }
      std::memcpy(target, source, count * kSize);
    } else {
      for (int64_t i = begin; i < count; ++i) {
        std::memcpy(target + i, source + i * column_step * kSize, kSize);
      }
    }
    std::fill(target + count, target + width, T{0});
  }
}

// Transposes the first `count` columns, which are contiguous and fill whole squares. It takes a
// band of rows at a time, so that the panel's cache lines are filled before they are evicted.
[[gnu::always_inline]] inline void TransposeColumns(const Columns& columns, int64_t count,
                                                    int64_t width, float* panel) {
  constexpr int64_t kSize = sizeof(float);
  constexpr int64_t kBand = 64;
  const int64_t rows = columns.taps * columns.depth;
  const int64_t step = columns.column_step * kSize;
  PanelRows walk(columns, width, panel);
  std::array<float*, kBand> targets;
  for (int64_t top = 0; top < rows; top += kBand) {
    const int64_t height = std::min(kBand, rows - top);
    const int64_t prefetch = top + 2 * kBand <= rows ? kBand * kSize : 0;
    std::generate_n(targets.begin(), height, [&] { return walk.Next(); });
    for (int64_t column = 0; column < count; column += kSquare) {
      const std::byte* source = columns.first + column * step + top * kSize;
      int64_t row = 0;
      while (row + kSquare <= height) {
        for (int64_t i = row % 16 / 2; i < row % 16 / 2 + kSquare / 2; ++i) {
          __builtin_prefetch(source + i * step + row * kSize + prefetch, 0, 2);
        }
        TransposeSquare(source + row * kSize, step, [&] { return targets[row++] + column; });
      }
      for (; row < height; ++row) {
        for (int64_t i = 0; i < kSquare; ++i) {
          std::memcpy(targets[row] + column + i, source + i * step + row * kSize, kSize);
        }
      }
    }
  }
}

[[GCONV_VECTORISED]] void CopyFloats(const Columns& columns, int64_t width, float* panel) {
  const bool transposed = columns.row_step == 1 && columns.column_step != 1;
  const int64_t squared = transposed ? columns.count / kSquare * kSquare : 0;
  if (squared > 0) {
    TransposeColumns(columns, squared, width, panel);
  }
  if (squared < width) {
    CopyRows(columns, squared, width, panel);
  }
}

}  // namespace

void PackPanel(const Columns& columns, int64_t width, float* panel) {
  CopyFloats(columns, width, panel);
}

void PackPanel(const Columns& columns, int64_t width, double* panel) {
  CopyRows(columns, 0, width, panel);
}

}  // namespace gconv::cpu
