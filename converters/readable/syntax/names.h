#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/function.h"

// A model's names as Python identifiers.

namespace gconv::readable {

// Whether `text` is a small number as Python prints one.
bool IsIndex(std::string_view text);

std::vector<std::string_view> Split(std::string_view text, char separator);
std::string Lowercase(std::string text);

// Whether the model's code relies on `word` having its global meaning, so that none may bind it.
bool IsReservedGlobal(std::string_view word);

// Whether a torch.nn.Module has, or may come to have, an attribute called `word`.
bool IsModuleAttribute(std::string_view word);

// The one identifier that stands for an operator's or an attribute's name. A plain name is itself.
// Any other ends with an underscore and has _XX for each odd byte: `lambda_`, `a_2eb_` for "a.b".
std::string EncodeName(std::string_view name);
std::optional<std::string> DecodeName(std::string_view identifier);

// The letters and digits of `name`, with one underscore for each run of anything else, and cut to
// a modest length. It follows `fallback` unless it starts with a letter.
std::string CleanName(std::string_view name, std::string_view fallback);

// Hands out identifiers, each once. They are not stored with their meaning, so these rules may
// change from one version to the next.
class Namer {
 public:
  // Marks an identifier as taken, and returns whether it was free.
  bool Reserve(std::string identifier) { return taken_.insert(std::move(identifier)).second; }

  // `word` if it is free, and otherwise `word` with a suffix.
  std::string Claim(const std::string& word);

  // A variable for the value `name`, which is `fallback` if nothing of that name is left. One that
  // is never read starts with an underscore, as linters ask.
  std::string ClaimValue(std::string_view name, std::string_view fallback, bool used);

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, size_t> suffixes_;
};

// Hands out the attributes of the model: methods, and dotted paths to tensors.
class PathNamer {
 public:
  PathNamer();

  std::string ClaimMethod(std::string_view name);
  std::string ClaimConstant(std::string_view name);

  // Such as "layer1.0.conv1.weight". No path is a prefix of another.
  std::string ClaimWeight(std::string_view name);

 private:
  std::string ClaimPart(const std::string& parent, std::string_view part);

  std::unordered_map<std::string, Namer> namers_;          // By the parent's path and a dot.
  std::unordered_map<std::string, std::string> children_;  // By that and the name in the model.
};

// Renames each value that an edit added, if it would clash with another in any of the graphs.
void NameNewValues(ir::Function& function, const std::vector<ir::ValueId>& unrecorded);

// The expression for a path, such as `self.layer1[0].conv1.weight`.
std::string PathExpression(std::string_view path);

}  // namespace gconv::readable
