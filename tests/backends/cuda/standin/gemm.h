#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "gconv/dtype.h"

namespace gconv::standin {

// A column-major matrix as stored: element (i, j) is at i + j * leading.
struct Matrix {
  std::byte* data;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  bool transposed;    // Whether op() of it is its transpose.
  bool tf32 = false;  // Whether its elements are read with only 10 bits of mantissa.
};

// Changes a column of the product, whose number it is given, before that is rounded.
using Finish = std::function<void(int64_t number, std::span<double> column)>;

// d = op(a) * op(b), computed in T.
template <typename T>
void Gemm(DType dtype, const Matrix& a, const Matrix& b, const Matrix& d,
          const Finish& finish = nullptr);

// max(x, 0). For a NaN, the libraries' kernels may give either operand, so a setting chooses.
double Relu(double x);

}  // namespace gconv::standin
