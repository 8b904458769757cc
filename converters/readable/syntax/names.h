#pragma once

#include <cstddef>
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

// Renames each value that an edit added, if it would clash with another in any of the graphs.
void NameNewValues(ir::Function& function, const std::vector<ir::ValueId>& unrecorded);

}  // namespace gconv::readable
