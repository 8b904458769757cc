#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ir/function.h"
#include "ir/state.h"
#include "lower/passes/aliases.h"

// How eager PyTorch would lay out each tensor, which decides whether `reshape` shares memory. The
// graph records no strides, so they are followed from the weights and the inputs.

namespace gconv::lower::passes {

// The axes of a tensor that has no gaps, from outermost to innermost, or nothing if that is not
// known. Row-major order is the empty list, at any rank.
using Layout = std::optional<Shape>;

inline Layout RowMajor() {
  return Shape();
}

Layout LayoutOf(const ir::Tensor& weight);

// The layout of a node's results, given those of its operands.
Layout ResultLayout(const ir::Function& function, const ir::Node& node,
                    const std::function<Layout(ir::ValueId)>& layout_of);

// For a node whose aliasing is kViewOrCopy, given its operand's layout: kReshapeView if it makes a
// view, kNone if it makes a copy, and otherwise kMayAlias.
Aliasing ResolveReshape(const ir::Function& function, const ir::Node& node, const Layout& layout);

// An axis of size 1 may lie anywhere, so such a copy is a view at some sizes. It is a copy if, in
// any of these lists, every axis of the operand is longer than 1. There are none if the layout is
// not known.
std::vector<Shape> CopyConditions(const ir::Function& function, const ir::Node& node,
                                  const Layout& layout);

}  // namespace gconv::lower::passes
