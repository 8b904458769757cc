#pragma once

#include <optional>
#include <string>

#include "converters/readable/tree/layers.h"
#include "converters/readable/tree/modules.h"
#include "ir/function.h"

// Which of a model's modules are torch.nn's layers, and how they were made.

namespace gconv::readable::aten {

// Those of layers.py.
const tree::Layers& StandardLayers();

// "Linear" for "torch.nn.modules.linear.Linear", and "" for a class that is not torch.nn's.
std::string StandardName(const ir::Submodule& submodule);

// Null if the module has no such attribute.
const ir::Datum* AttributeIn(const ir::Submodule& submodule, std::string_view name);

// Whether a trace may have looked the name up in the module.
bool WasRead(const ir::Submodule& submodule, std::string_view name);

// Attributes with this start are gconv's own notes. docs/internals/gmod-format.md has them all.
inline constexpr std::string_view kNotePrefix = "_gconv_";
inline constexpr std::string_view kSameAs = "_gconv_same_as";

// A layer's argument in its shortest form, as 3 for a kernel_size of (3, 3).
ir::Datum ShortestForm(std::string_view parameter, const ir::Datum& argument);

// These give a call for tree::MakeLayer: from the layer's stored attributes, or else from the one
// operator that it ran. That is only a guess, which reading the code back must confirm.
std::optional<Expression> StoredConstructor(const ir::Submodule& submodule,
                                            const tree::Module& module);
std::optional<Expression> GuessedConstructor(const ir::Function& function, const ir::Node& node,
                                             const tree::Module& module);

}  // namespace gconv::readable::aten
