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

// For a node whose aliasing is kViewOrCopy: kReshapeView if it makes a view, kNone if it makes a
// copy at all but some sizes that a run can check for, and otherwise kMayAlias. `layout` is that of
// its operand, and `base_layout` that of the tensor which the operand is a view of.
Aliasing ResolveReshape(const ir::Function& function, const ir::Node& node, const Layout& layout,
                        const Layout& base_layout);

// The stride of an axis of size 1 does not matter, so such a copy is a view at some sizes. This
// returns lists of the operand's axes: the node copies if, in any one list, no axis has size 1.
// There are no lists if the layout is not known.
std::vector<Shape> CopyConditions(const ir::Function& function, const ir::Node& node,
                                  const Layout& layout);

}  // namespace gconv::lower::passes
