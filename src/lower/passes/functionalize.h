#pragma once

#include <vector>

#include "ir/function.h"
#include "ir/state.h"

namespace gconv::lower::passes {

// Rewrites a PyTorch function so that nothing is written in place.
//
// - `add_(x, y)` becomes `copy(x, add(x, y))`, which has x's dtype and sizes.
// - A write through views replays them on `gconv::positions(base)`, the row-major number of each
//   element, and makes a new base with `gconv::scatter(base, positions, values)`.
// - A later read of any view of that base replays the view on the new base.
// - A `reshape` or `contiguous` that copies at most sizes, but not at all, is taken to copy. Where
// a
//   write would show the difference, `gconv::check_copy` or `gconv::check_not_contiguous` makes a
//   run fail at the other sizes.
// - `as_strided` becomes `gconv::as_strided` of the base, which must be row-major.
// - The last value of each input and weight that is written becomes a further result. These inputs
//   and weights are returned, in the same order.
//
// Inputs are taken to be row-major. It throws kUnsupported where the outcome depends on a layout
// that cannot be followed from there, for a write to weights that share a storage, and for a
// write in a region to a tensor from outside. It leaves alone operators outside aten, those that
// write to anything but one first operand, and the signature. It must follow InlineModes.
std::vector<ir::ValueId> Functionalize(ir::Function& function, const ir::State& state);

}  // namespace gconv::lower::passes
