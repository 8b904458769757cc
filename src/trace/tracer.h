#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "prim/builder.h"
#include "trace/padding/tracker.h"
#include "trace/rules/call.h"
#include "trace/scope.h"
#include "trace/traced.h"

namespace gconv::trace {

// Translates the nodes of one function into prim. It inlines calls, and branches on constants.
class Tracer {
 public:
  // Supplies a value that no traced node defines, or nothing if it is a weight or was left out.
  using Source = std::function<std::optional<Traced>(ir::ValueId)>;

  Tracer(const Scope& scope, prim::expr::Builder& builder, Source source = nullptr,
         PaddingTracker* padding = nullptr);

  // Throws NeedsElements, NeedsHost or Unpaddable if the node cannot join the graph, which stays
  // sound.
  void Trace(const ir::Node& node);

  std::optional<Traced> Find(ir::ValueId id);
  void Bind(ir::ValueId id, const Traced& value) { values_.insert_or_assign(id, value); }
  TracedInputs InputsOf(const ir::Node& node);

  // The region that the node runs, if it is an If whose condition is a constant.
  std::optional<ir::GraphId> KnownBranch(const ir::Node& node, const TracedInputs& inputs);

 private:
  std::vector<Traced> Translate(const ir::Node& node, const TracedInputs& inputs);
  std::vector<Traced> InlineGraph(const ir::Graph& graph);
  std::vector<Traced> InlineCall(const ir::Node& node, const TracedInputs& inputs);

  const Scope& scope_;
  prim::expr::Builder& builder_;
  Source source_;
  PaddingTracker* padding_;
  std::unordered_map<ir::ValueId, Traced> values_;
  std::string label_;  // If not empty, that of the call being inlined, which its nodes take on.
};

// The value that each of a node's inputs names, or nothing where it is left out.
std::vector<std::optional<ir::ValueId>> InputIds(const ir::Node& node);

// The type of each tensor among the inputs. That of any other is unknown.
std::vector<ir::Type> TypesOf(const TracedInputs& inputs);

// Whether gconv has a rule or a host step for the operator, rather than needing its definition.
bool IsBuiltIn(const Scope& scope, const ir::OpName& op);

// Whether the operator has a host step and no rule.
bool IsHostDriven(const Scope& scope, const ir::OpName& op);

}  // namespace gconv::trace
