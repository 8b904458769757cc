#include "standin/gemm.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>
#include <vector>

#include "base/elements.h"
#include "standin/setting.h"

namespace gconv::standin {
namespace {

// The piece of the result that is summed in registers.
constexpr int64_t kTileRows = 8;
constexpr int64_t kTileColumns = 4;

template <typename T>
using Tile = std::array<std::array<T, kTileRows>, kTileColumns>;

int64_t RoundUp(int64_t value, int64_t step) {
  return (value + step - 1) / step * step;
}

float ToTf32(double value) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(static_cast<float>(value)) >> 13 << 13);
}

std::byte* ColumnOf(DType dtype, const Matrix& matrix, int64_t column) {
  return matrix.data + column * matrix.leading * ByteWidth(dtype);
}

// Copies a matrix's rows, or else its columns, as [lines / Width, depth, Width], padded with zeros.
template <typename T, int64_t Width>
std::vector<T> Pack(DType dtype, const Matrix& matrix, bool rows) {
  const int64_t depth = rows ? matrix.columns : matrix.rows;
  std::vector<T> packed(RoundUp(rows ? matrix.rows : matrix.columns, Width) * depth);
  std::vector<double> column(matrix.rows);
  for (int64_t j = 0; j < matrix.columns; ++j) {
    LoadElements<double>(dtype, ColumnOf(dtype, matrix, j), column);
    if (matrix.tf32) {
      std::ranges::transform(column, column.begin(), ToTf32);
    }
    for (int64_t i = 0; i < matrix.rows; ++i) {
      const uint64_t line = rows ? i : j;
      const uint64_t step = rows ? j : i;
      packed[(line / Width * depth + step) * Width + line % Width] = static_cast<T>(column[i]);
    }
  }
  return packed;
}

template <typename T>
[[gnu::noinline]] Tile<T> MultiplyTile(const T* left, const T* right, int64_t depth) {
  Tile<T> tile = {};
  for (int64_t step = 0; step < depth; ++step) {
    for (int64_t j = 0; j < kTileColumns; ++j) {
#pragma omp simd
      for (int64_t i = 0; i < kTileRows; ++i) {
        tile[j][i] += left[step * kTileRows + i] * right[step * kTileColumns + j];
      }
    }
  }
  return tile;
}

}  // namespace

template <typename T>
void Gemm(DType dtype, const Matrix& a, const Matrix& b, const Matrix& d, const Finish& finish) {
  const int64_t depth = a.transposed ? a.rows : a.columns;
  const std::vector<T> left = Pack<T, kTileRows>(dtype, a, !a.transposed);
  const std::vector<T> right = Pack<T, kTileColumns>(dtype, b, b.transposed);

  const int64_t height = RoundUp(d.rows, kTileRows);
  std::vector<T> product(height * RoundUp(d.columns, kTileColumns));
  for (int64_t i = 0; i < d.rows; i += kTileRows) {
    for (int64_t j = 0; j < d.columns; j += kTileColumns) {
      const Tile<T> tile = MultiplyTile(left.data() + i * depth, right.data() + j * depth, depth);
      for (int64_t column = 0; column < kTileColumns; ++column) {
        std::ranges::copy(tile[column], &product[i + (j + column) * height]);
      }
    }
  }

  std::vector<double> column(d.rows);
  for (int64_t j = 0; j < d.columns; ++j) {
    std::copy_n(&product[j * height], d.rows, column.begin());
    if (finish) {
      finish(j, column);
    }
    StoreElements<double>(dtype, column, ColumnOf(dtype, d, j));
  }
}

template void Gemm<float>(DType, const Matrix&, const Matrix&, const Matrix&, const Finish&);
template void Gemm<double>(DType, const Matrix&, const Matrix&, const Matrix&, const Finish&);

double Relu(double x) {
  return x > 0 || (std::isnan(x) && Setting("CUDA_STANDIN_RELU_KEEPS_NAN", 1) != 0) ? x : 0;
}

}  // namespace gconv::standin
