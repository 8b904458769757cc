#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/embedded.h"

// Support code is all that a file holds besides its model, such as `load`. Each dialect keeps it in
// Python files, of which a model's file gets only the definitions that it needs.

namespace gconv::readable {

// A file's code in order, less its heading and its settings. Each definition in the preamble and
// the support code starts with two blank lines.
struct Sections {
  std::string lint_exemptions;  // The rules that the model makes the code break, as ", B006".
  std::string imports;
  std::string preamble;          // Support code that the next two need as soon as they are read.
  std::string compile_settings;  // The statement `COMPILE = ...`, if there is one.
  std::string model;             // The statement `class Model(torch.nn.Module): ...`.
  std::string support;
};

using Names = std::set<std::string, std::less<>>;

// A top-level function, class or assignment, with its decorators.
struct SupportDefinition {
  std::string name;
  std::string text;
  Names needs;  // The global names that it may refer to.
};

struct Import {
  std::string_view name;  // The line is needed only if this is, or always if it is empty.
  std::string_view line;
};

std::vector<SupportDefinition> SplitDefinitions(std::span<const EmbeddedFile> files);

// The names in `code` that are not members or keywords.
Names Mentions(std::string_view code);

// `names`, and all that the definitions of those names need, directly or not.
Names WithNeeds(Names names, std::span<const SupportDefinition> definitions);

// The lines of the imports that are needed, and the text of the definitions.
std::string ImportLines(std::span<const Import> imports, const Names& needed);
std::string DefinitionsText(std::span<const SupportDefinition> definitions, const Names& needed);

}  // namespace gconv::readable
