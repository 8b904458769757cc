#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/module.h"

namespace gconv::reports::diff {

// All the text is escaped.
struct Difference {
  std::string_view part;  // "graph", "state", "compile" or "metadata".
  std::string where;
  std::optional<std::string> a;  // Absent if that module has no such thing.
  std::optional<std::string> b;
};

// Compares what two modules mean. The order of their tables does not matter, nor do the names,
// recorded types and source locations inside a graph, doc strings, producers, examples and kernels.
std::vector<Difference> Diff(const ir::Module& a, const ir::Module& b);

}  // namespace gconv::reports::diff
