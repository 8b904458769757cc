#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "backends/cpu/elementwise.h"
#include "backends/cpu/taps.h"
#include "backends/cpu/tile.h"

// A batch of matrix products, on float or double. It serves convolutions too: there each row of the
// left matrix comes in several pieces, one for each tap of the window.

namespace gconv::cpu {

// result[b, row, column] = the sum over tap and k of left[b, piece(row, tap), k] times
// right[b, k * taps + tap, column]. Distances are counted in elements.
struct Product {
  int64_t batch = 1;
  int64_t rows;
  int64_t columns;
  int64_t taps = 1;
  int64_t depth;

  // With a window, the rows are its output's pixels and the pieces its input's. Without, each row
  // is its own piece.
  const Taps* window = nullptr;
  bool depthwise = false;  // The depth is 1, and each column has its own element of a piece.

  int64_t left_batch_step = 0;
  int64_t left_piece_step;
  int64_t left_step = 1;  // From one k to the next. It is 1 if there is a window.

  int64_t right_batch_step = 0;
  int64_t right_row_step;
  int64_t right_column_step;

  // Together the results make one matrix, in which they lie either above or beside one another.
  int64_t result_batch_step = 0;
  int64_t result_row_step;
};

template <typename T>
struct Operands {
  const T* left;
  const std::byte* right;     // With any alignment.
  const T* panels = nullptr;  // The same, as MakePanels wrote it, which is quicker.
  T* result;
  Finish<T> finish;  // This and `done` count rows and columns in the results' one matrix.
  std::function<void(Block)> done;  // If set, called on each part while it is still in the cache.
};

template <typename T>
void Multiply(const Product& product, const Operands<T>& operands, const TileKernel<T>& kernel);

// A copy of the right matrices in the order that the kernel reads them, whatever the rows.
template <typename T>
int64_t PanelBytes(const Product& product, const TileKernel<T>& kernel) {
  return product.batch * kernel.Padded(product.columns) * product.taps * product.depth * sizeof(T);
}

template <typename T>
void MakePanels(const Product& product, const std::byte* right, const TileKernel<T>& kernel,
                T* panels);

}  // namespace gconv::cpu
