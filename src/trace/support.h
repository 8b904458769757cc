#pragma once

#include <optional>
#include <span>

#include "ir/refusal.h"
#include "prim/graph.h"
#include "trace/scope.h"

// What gconv cannot run, found without running anything. A node that could be checked only by
// computing something large is skipped, and so is one that depends on an input's elements.

namespace gconv::trace {

// For each input of a function, its type, or nothing if it is left out or is no tensor.
using InputTypes = std::span<const std::optional<prim::TensorType>>;

// Throws one kUnsupported error that lists every operator that gconv has no way to run, in the
// scope's function and in the local functions that it calls; or if an input is of a kind that it
// cannot hold. An operator that passes may still refuse an attribute or a dtype.
void RequireSupport(const Scope& scope);

// Throws one kUnsupported error that lists those refusals, in regions and called functions too. It
// sees each node whose operands' types follow from the inputs' or are declared.
void RequireNodes(const Scope& scope, InputTypes inputs);

// Reports the nodes that either would refuse, one by one. Throws kUnsupported for a reason that
// concerns the whole model.
void FindUnsupported(const Scope& scope, InputTypes inputs, const ir::RefusalHandler& refuse);

}  // namespace gconv::trace
