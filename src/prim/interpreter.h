#pragma once

#include <span>

#include "base/array.h"
#include "prim/graph.h"

// The reference implementation of every primitive, written for clarity and precision. It folds
// constants, and is the oracle that backends are tested against.

namespace gconv::prim {

// Returns the scalar result of reducing no elements.
Array IdentityOf(Reduction kind, DType dtype);

// Performs a Scatter in place, on rows of `size` elements.
void ScatterRows(const Scatter& op, DType dtype, int64_t size, std::span<const int64_t> indices,
                 const std::byte* updates, std::byte* rows);

// Evaluates one primitive, which must not be an Input.
Array Evaluate(const Op& op, std::span<const Array> operands, const TensorType& result);

}  // namespace gconv::prim
