#pragma once

#include <map>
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

// A PyTorch module as it would be exported, if `other` is ONNX and it can be.
std::optional<ir::Module> ExportedLike(const ir::Module& module, const ir::Module& other);

// A difference's place begins with the name that this gives its function.
std::map<std::string, const ir::Function*> FunctionsByName(const ir::Module& module);

// In the order in which a place numbers them.
std::vector<ir::GraphId> RegionsOf(const ir::Node& node);

}  // namespace gconv::reports::diff
