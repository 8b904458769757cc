#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "base/format.h"

namespace gconv {

// Hands out each name once, in constant time however often the same name is requested.
class UniqueNames {
 public:
  // Marks a name as taken, and returns whether it was free.
  bool Reserve(const std::string& name) { return last_suffixes_.emplace(name, 0).second; }

  // Returns `stem` if it is free, and otherwise the first free one of `stem_1`, `stem_2`, ...
  std::string Claim(const std::string& stem) {
    std::string name = stem;
    while (!Reserve(name)) {
      name = Format("{}_{}", stem, ++last_suffixes_[stem]);
    }
    return name;
  }

 private:
  std::unordered_map<std::string, int64_t> last_suffixes_;  // For each name that is taken.
};

}  // namespace gconv
