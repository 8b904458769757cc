#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "backends/cpu/elementwise.h"
#include "backends/cpu/microkernel.h"
#include "backends/cpu/taps.h"

// A batched matmul on float or double. It also computes convolutions, as an indirect GEMM: each row
// of the left matrix then consists of several segments, one for each tap of the convolution window.

namespace gconv::cpu {

// result[b, row, column] = the sum over tap and k of left[b, segment(row, tap), k] times
// right[b, k * taps + tap, column]. Distances are counted in elements.
struct Gemm {
  int64_t batch = 1;
  int64_t rows;
  int64_t columns;
  int64_t taps = 1;
  int64_t depth;

  // With a window, the rows are output pixels and the segments are input pixels. Without one, each
  // row is a single segment.
  const Taps* window = nullptr;
  bool depthwise = false;  // The depth is 1, and each column has its own element of a segment.

  int64_t left_batch_step = 0;
  int64_t left_segment_step;
  int64_t left_step = 1;  // From one k to the next. It is 1 if there is a window.

  int64_t right_batch_step = 0;
  int64_t right_row_step;
  int64_t right_column_step;

  // Together the results form one matrix, in which they are stacked vertically or side by side.
  int64_t result_batch_step = 0;
  int64_t result_row_step;
};

template <typename T>
struct GemmOperands {
  const T* left;
  const std::byte* right;     // With any alignment.
  const T* panels = nullptr;  // The same, as packed by PackPanels, which is faster.
  T* result;
  PostOps<T> post_ops;  // This and `done` count rows and columns in the results' one matrix.
  std::function<void(Block)> done;  // If set, called on each part while it is still in the cache.
};

template <typename T>
void RunGemm(const Gemm& gemm, const GemmOperands<T>& operands, const Microkernel<T>& kernel);

// The size of the right matrices once they are packed. It does not depend on the number of rows.
template <typename T>
int64_t PanelBytes(const Gemm& gemm, const Microkernel<T>& kernel) {
  return gemm.batch * kernel.Padded(gemm.columns) * gemm.taps * gemm.depth * sizeof(T);
}

// Where an element of the right matrix lies among the panels, if there is one matrix and one tap.
int64_t PanelIndex(const Gemm& gemm, const Microkernel<float>& kernel, int64_t row, int64_t column);

template <typename T>
void PackPanels(const Gemm& gemm, const std::byte* right, const Microkernel<T>& kernel, T* panels);

}  // namespace gconv::cpu
