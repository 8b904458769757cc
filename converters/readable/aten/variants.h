#pragma once

#include <vector>

#include "converters/readable/file/support_code.h"
#include "ir/module.h"

// In the code, each variant of a method is a method of its own. They are named `forward`,
// `forward_variant_2` and so on, and those for the other training mode `forward_in_train_mode`,
// `forward_in_train_mode_variant_2` and so on.

namespace gconv::readable::aten {

// The mode that an operator such as dropout was traced in, or nothing if it has none.
std::optional<bool> TrainingFlag(const ir::Node& node);

// A .pt2 file has no training flags, but its dropouts and batch norms tell the mode.
ir::Mode TracedMode(const ir::Function& function, const ir::State& state);

// Returns a copy with those names. Throws kUnsupported if a method already has such a name.
ir::Module WithDistinctMethodNames(const ir::Module& module);

// Gives each variant the name of its method again.
void RestoreMethodNames(ir::Module& module);

// The functions below take a module that has distinct names.

// For each function, whether it holds only in the other training mode.
std::vector<bool> AreForOtherMode(const ir::Module& module);

// The statements that make each method call the first of its variants that fits.
std::vector<SupportDefinition> VariantChoices(const ir::Module& module);

}  // namespace gconv::readable::aten
