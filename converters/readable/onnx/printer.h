#pragma once

#include <optional>
#include <string>

#include "converters/readable/file/support_code.h"
#include "converters/readable/file/weights_file.h"
#include "converters/readable/syntax/syntax.h"
#include "files/loss.h"
#include "ir/module.h"

namespace gconv::readable::onnx {

// Prints a module that has passed CheckSupported, and gives `weights` all that the code leaves out.
Sections Print(const ir::Module& module, WeightsWriter& weights);

// Prints it as classes, given its `flat` code, with which those share their weights. Throws an
// Error if the module has no such form.
Sections PrintTree(const ir::Module& module, const Class& flat, WeightsWriter& weights);

// Finds the parts of `module` that readable code has no place for, which are those that only
// PyTorch produces. It throws kUnsupported if the code would be wrong without one, and otherwise
// reports it as a loss.
void CheckSupported(const ir::Module& module, const LossHandler& on_loss);

// Why the printed call for a node would raise, if that can be known without running it.
std::optional<std::string> WhyNotRunnable(const ir::Module& module, const ir::Function& function,
                                          const ir::Node& node);

}  // namespace gconv::readable::onnx
