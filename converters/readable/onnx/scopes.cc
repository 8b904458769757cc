#include "converters/readable/onnx/scopes.h"

#include <algorithm>
#include <unordered_map>

#include "base/ranges.h"
#include "converters/readable/syntax/names.h"
#include "converters/readable/tree/instances.h"
#include "converters/readable/tree/modules.h"

namespace gconv::readable::onnx {
namespace {

constexpr size_t kDeepestScope = 12;

// The strings in a node's metadata such as "['', 'layer1', 'layer1.0', 'relu']", but for the last,
// which is the operator's.
std::vector<std::string> ListInMetadata(const ir::Node& node, std::string_view key) {
  std::vector<std::string> items;
  for (const auto& [name, text] : node.notes.metadata) {
    const auto parts = Split(name == key ? text : std::string_view(), '\'');
    for (size_t i = 1; i + 3 < parts.size(); i += 2) {
      items.emplace_back(parts[i]);
    }
  }
  return items;
}

// "layer1.0.conv1" for "/layer1/layer1.0/conv1/Conv".
std::string ScopeInName(std::string_view name) {
  std::vector<std::string_view> parts = Split(name, '/');
  parts.pop_back();
  std::string path;
  std::string_view previous;
  for (const std::string_view part : parts) {
    const auto rest = previous.empty() ? std::nullopt : tree::PathWithin(previous, part);
    path = tree::JoinPath(path, rest.value_or(part));
    previous = part;
  }
  return path;
}

// A node that has no weight is in the module of both its neighbours that have.
std::vector<std::string> ScopesOfWeights(const ir::Graph& graph, const ir::State& state) {
  std::unordered_map<ir::ValueId, std::string_view> owners;
  for (const ir::Weight& weight : graph.weights) {
    owners[weight.value] = tree::ParentPath(state.entries[weight.entry].name);
  }
  std::vector<std::string> paths(graph.nodes.size());
  std::string_view previous;
  for (size_t i = 0, settled = 0; i < paths.size(); ++i) {
    std::string_view owner;
    ir::ForEachArgument<ir::ValueId>(graph.nodes[i],
                                     [&](auto id) { owner = owner.empty() ? owners[id] : owner; });
    if (!owner.empty()) {
      std::ranges::fill(std::span(paths).subspan(settled, i - settled),
                        tree::CommonPath(previous, owner));
      paths[i] = previous = owner;
      settled = i + 1;
    }
  }
  return paths;
}

}  // namespace

Scopes FindScopes(const ir::Function& function, const ir::State& state) {
  Scopes scopes;
  for (const ir::Node& node : function.body().nodes) {
    const std::vector<std::string> paths = ListInMetadata(node, "pkg.torch.onnx.name_scopes");
    const std::vector<std::string> classes = ListInMetadata(node, "pkg.torch.onnx.class_hierarchy");
    scopes.paths.push_back(paths.empty() ? ScopeInName(node.name) : paths.back());
    for (size_t i = 0; i < std::min(paths.size(), classes.size()); ++i) {
      if (!classes[i].starts_with("torch.nn.")) {
        scopes.classes[paths[i]] = classes[i].substr(classes[i].rfind('.') + 1);
      }
    }
  }
  if (std::ranges::all_of(scopes.paths, &std::string::empty)) {
    scopes.paths = ScopesOfWeights(function.body(), state);
  }
  for (std::string& path : scopes.paths) {
    path = Split(path, '.').size() > kDeepestScope ? "" : path;
  }
  return scopes;
}

}  // namespace gconv::readable::onnx
