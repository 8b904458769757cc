#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "base/format.h"

namespace gconv {

// Hands out each name once, in constant time however often it is wished for.
class UniqueNames {
 public:
  // Marks a name as taken, and returns whether it was free.
  bool Reserve(const std::string& name) { return last_suffixes_.emplace(name, 0).second; }

  // `wish` if it is free, and otherwise the first that is of `wish_1`, `wish_2` and so on.
  std::string Claim(const std::string& wish) {
    std::string name = wish;
    while (!Reserve(name)) {
      name = Format("{}_{}", wish, ++last_suffixes_[wish]);
    }
    return name;
  }

 private:
  std::unordered_map<std::string, int64_t> last_suffixes_;  // For each name that is taken.
};

}  // namespace gconv
