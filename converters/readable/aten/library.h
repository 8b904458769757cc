#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "converters/readable/file/sections.h"

// Chooses the support code of a PyTorch model from the files in the folder `support`.

namespace gconv::readable::aten {

using Names = std::set<std::string, std::less<>>;

// A top-level statement, the name that it defines, and the global names that it needs.
struct Piece {
  std::string name;
  std::string text;
  Names needs;
};

// Whether `forward` may rely on `word` having its global meaning, so that no variable may take it.
bool IsGlobal(std::string_view word);

// Whether any support code mentions `word`.
bool IsInLibrary(std::string_view word);

// The names in `code` that are not members or keywords.
Names Mentions(std::string_view code);

// Fills in the imports, the preamble and the support code. What is `early` is needed before the
// class is defined, and what is `late` only when it runs. `own` are pieces made for this model.
void AddSupport(const Names& early, const Names& late, const std::vector<Piece>& own,
                Sections& sections);

}  // namespace gconv::readable::aten
