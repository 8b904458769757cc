#pragma once

#include <string_view>
#include <vector>

#include "converters/readable/file/support_code.h"
#include "ir/module.h"

// Chooses the support code of a PyTorch model from the files in the folder `support`.

namespace gconv::readable::aten {

// Whether `forward` may rely on `word` having its global meaning, so that no variable may take it.
bool IsGlobal(std::string_view word);

// Whether the file or its support code may have a use of its own for this name of a class.
bool IsTakenClassName(std::string_view word);

// The global names that a model's code refers to. `own` were made for this model.
Names GlobalsIn(std::string_view code, const std::vector<SupportDefinition>& own);

// The linter's rules that the module makes this code break, for Sections.
std::string LintExemptions(const ir::Module& module, std::string_view code);

// Fills in the imports, the preamble and the support code. The names in `early` are needed before
// the class is defined, and those in `late` only when it runs. `own` were made for this model.
void AddSupport(const Names& early, const Names& late, const std::vector<SupportDefinition>& own,
                Sections& sections);

}  // namespace gconv::readable::aten
