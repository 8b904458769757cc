#pragma once

#include <string_view>
#include <vector>

#include "converters/readable/file/support_code.h"

// Chooses the support code of a PyTorch model from the files in the folder `support`.

namespace gconv::readable::aten {

// Whether `forward` may rely on `word` having its global meaning, so that no variable may take it.
bool IsGlobal(std::string_view word);

// Whether any support code mentions `word`.
bool IsInLibrary(std::string_view word);

// Fills in the imports, the preamble and the support code. The names in `early` are needed before
// the class is defined, and those in `late` only when it runs. `own` were made for this model.
void AddSupport(const Names& early, const Names& late, const std::vector<SupportDefinition>& own,
                Sections& sections);

}  // namespace gconv::readable::aten
