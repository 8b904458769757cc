#pragma once

#include "lower/value.h"

namespace gconv::lower {

// Factorizations of batches of f64 matrices, in LAPACK's conventions. Each is a loop over the
// columns, which suits the small matrices that models have.

// Whether each element of a matrix is on or above its `offset`th diagonal, or on the main one.
Value UpperMask(Value matrices, int64_t offset = 0);
Value DiagonalMask(Value matrices);

Value Identity(Value size);

// Gives `x` the batch axes of `matrices` too.
Value WithBatchOf(Value x, Value matrices);

// Row i of the result is row `order[..., i]`. The two have the same batch axes.
Value TakeRows(Value matrices, Value order);

// Solves `triangles @ x = right`, reading one triangle only.
Value Substitute(Value triangles, Value right, bool is_upper, bool has_unit_diagonal = false);

// A = P L U, with partial pivoting.
struct Lu {
  static Lu Factor(Value matrices);

  // The row of A that each row of L U is.
  Value RowOrder() const;

  // Solves `A @ x = right`, or the same for the transpose of A.
  Value Solve(Value right, bool transposed = false) const;

  Value factors;  // U, and below it L without its diagonal of ones.
  Value pivots;   // The row that each step swapped with, as an i64 from 0.
};

// L of A = L L^T, from the lower triangle. From the first column at which A is not positive
// definite, the diagonal is not positive.
Value Cholesky(Value matrices);

// A = Q R, with Q as a product of Householder reflections.
struct Qr {
  static Qr Factor(Value matrices);

  // `Q @ right`.
  Value Apply(Value right) const;

  Value factors;  // R, and below it each reflection's vector without its leading 1.
  Value scales;   // Of each reflection.
};

}  // namespace gconv::lower
