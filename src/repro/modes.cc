#include "repro/modes.h"

#include <unordered_map>

#include "base/error.h"
#include "ir/pytorch.h"

namespace gconv::repro {
namespace {

using Replacements = std::unordered_map<ir::ValueId, ir::ValueId>;
using Counts = std::unordered_map<ir::ValueId, size_t>;

ir::Graph& BodyOf(ir::Function& function, const ir::Node& mode) {
  const ir::Datum* body = FindAttribute(mode, "body");
  if (body == nullptr || !body->Is<ir::GraphId>() ||
      function.graphs[*body->As<ir::GraphId>()].results.size() != mode.outputs.size()) {
    Fail(ErrorCode::kBadFile, "{} has no body that suits it", Describe(function, mode));
  }
  return function.graphs[*body->As<ir::GraphId>()];
}

void Replace(ir::ValueId& value, const Replacements& replacements) {
  if (const auto found = replacements.find(value); found != replacements.end()) {
    value = found->second;
  }
}

// Replaces definitions as well as uses, at any depth.
void Replace(ir::Function& function, ir::Graph& graph, const Replacements& replacements) {
  for (ir::Node& node : graph.nodes) {
    ir::ForEachArgument<ir::ValueId>(node, [&](ir::ValueId& id) { Replace(id, replacements); });
    ir::ForEachArgument<ir::GraphId>(
        node, [&](ir::GraphId id) { Replace(function, function.graphs[id], replacements); });
    for (std::optional<ir::ValueId>& output : node.outputs) {
      if (output) {
        Replace(*output, replacements);
      }
    }
  }
  for (ir::Result& result : graph.results) {
    Replace(result.value, replacements);
  }
}

// Calls `visit` on each mode in order, after those inside it.
template <typename Visit>
void ForEachMode(ir::Function& function, ir::GraphId id, const Visit& visit) {
  for (ir::Node& node : function.graphs[id].nodes) {
    ir::ForEachArgument<ir::GraphId>(
        node, [&](ir::GraphId region) { ForEachMode(function, region, visit); });
    if (IsMode(node)) {
      visit(node);
    }
  }
}

// `reads` counts the reads of each value, less those in the modes that are already closed.
void Close(ir::Function& function, ir::Node& mode, Counts& reads) {
  Counts inside;
  ForEachUse(function, mode, [&](ir::ValueId id) { ++inside[id]; });
  ir::Graph& body = BodyOf(function, mode);
  Replacements copies;
  for (const ir::Node& node : body.nodes) {
    for (const std::optional<ir::ValueId> output : node.outputs) {
      if (!output) {
        continue;
      }
      reads[*output] -= inside[*output];
      if (reads[*output] > 0) {
        copies[*output] = function.values.Add(function.values[*output]);
        mode.outputs.push_back(output);
        body.results.push_back({*output, function.values[*output].type});
      }
    }
  }
  Replace(function, body, copies);
}

}  // namespace

void OpenModes(ir::Function& function) {
  Replacements originals;
  ForEachMode(function, ir::kBody, [&](ir::Node& mode) {
    ir::Graph& body = BodyOf(function, mode);
    for (size_t i = 0; i < mode.outputs.size(); ++i) {
      Replace(body.results[i].value, originals);
      if (const std::optional<ir::ValueId> output = mode.outputs[i]) {
        originals[*output] = body.results[i].value;
      }
    }
    mode.outputs.clear();
    body.results.clear();
  });
  Replace(function, function.body(), originals);
}

void CloseModes(ir::Function& function) {
  Counts reads;
  for (const ir::Node& node : function.body().nodes) {
    ForEachUse(function, node, [&](ir::ValueId id) { ++reads[id]; });
  }
  for (const ir::Result& result : function.body().results) {
    ++reads[result.value];
  }
  ForEachMode(function, ir::kBody, [&](ir::Node& mode) { Close(function, mode, reads); });
}

}  // namespace gconv::repro
