#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/storage.h"
#include "files/loss.h"
#include "files/side_files.h"
#include "ir/module.h"

// The readable form: NAME.py, and the weights file beside it that it names. The subset of Python
// is defined in docs/reference/readable-form.md.

namespace gconv::readable {

// Whether `file` is text that states its version of the readable form or defines a `forward`, even
// if it is cut short.
bool Recognizes(Bytes file);

// Works out afresh the types in a verified module, from those of its inputs and weights.
using Annotator = std::function<void(ir::Module&)>;

// Parses `file`, which is never executed, and opens the weights file from the folder of `path`.
// Code outside the subset throws kBadFile, with its line and column. `annotate` is called if the
// code has been edited, since its annotations may then be missing or stale.
ir::Module Read(const Storage& file, const std::filesystem::path& path, const Annotator& annotate);

enum class Style {
  kClasses,  // A class for each kind of submodule, unless that cannot mean the same.
  kFlat,     // One statement for each operator, with its very overload and arguments.
};

// Throws kUnsupported, and writes nothing, unless the code would give the module's graphs back. A
// PyTorch module with no tensors has no weights file. Throws kInvalidInput if there is a file at
// `path` that gconv did not write.
//
// `appendix` is further support code for the end of a flat file. For a PyTorch module, it gets the
// imports that aten/support.cc lists and the definitions in aten/support by mentioning them.
// `side_files` are those that it names.
void Write(const ir::Module& source, const std::filesystem::path& path, const LossHandler& on_loss,
           Style style = Style::kClasses, std::string_view appendix = "",
           SideFiles side_files = {});

// Why the generated code for a node would raise, as far as can be known without running it. Nothing
// for a call of a local function.
std::optional<std::string> WhyNotRunnable(const ir::Module& module, const ir::Function& function,
                                          const ir::Node& node);

}  // namespace gconv::readable
