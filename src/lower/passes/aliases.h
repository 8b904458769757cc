#pragma once

#include <optional>

#include "ir/function.h"

// Which of PyTorch's operators share memory with their operands, and which write to them.

namespace gconv::lower::passes {

enum class Aliasing {
  kNone,
  kMetadata,  // None, and it reads no elements.
  kSame,      // The result is the first operand.
  kRegroup,   // A view of the first operand with its elements in the same order.
  kView,      // Any other view of it.
  kReshape,   // Such a view or a copy, depending on the operand's layout.
  kUnsure,    // A view of any operand or a copy, depending on what the graph does not record.
};

Aliasing AliasingOf(const ir::Function& function, const ir::Node& node);

// Whether a view is sure to start at its operand's first element.
bool KeepsStart(const ir::Node& view);

// If `op` writes to its first operand, the operator that returns the new value instead.
std::optional<ir::OpName> PureForm(const ir::OpName& op);

}  // namespace gconv::lower::passes
