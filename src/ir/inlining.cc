#include "ir/inlining.h"

#include <map>
#include <optional>

#include "base/error.h"
#include "ir/verify.h"

namespace gconv::ir {
namespace {

// How many nodes calls may add to a main method. Sixty functions that each call the next twice fit
// in a few kilobytes.
constexpr int64_t kMaxInlinedNodes = 4'000'000;

// Counts are doubles, which cannot wrap around.
class InlinedNodeCounter {
 public:
  explicit InlinedNodeCounter(const Module& module) {
    for (const Function& function : module.functions) {
      if (function.role == Role::kOperator) {
        callees_.emplace(function.name, Callee{&function});
      }
    }
  }

  // A function may use a region that it is given, or has as a default, at any of its nodes.
  double Count(const Function& function, GraphId graph, int depth) {
    double count = 0;
    for (const Node& node : function.graphs[graph].nodes) {
      double regions = 0;
      ForEachArgument<GraphId>(node, [&](GraphId id) { regions += Count(function, id, depth); });
      const auto found = callees_.find(node.op);
      count += (1 + regions) * (found == callees_.end() ? 1 : CountCall(found->second, depth + 1));
    }
    return count;
  }

 private:
  struct Callee {
    const Function* function;
    std::optional<double> count;
  };

  double CountCall(Callee& callee, int depth) {
    if (depth > kMaxNesting) {
      Fail(ErrorCode::kUnsupported, "functions call each other more than {} deep", kMaxNesting);
    }
    if (!callee.count) {
      const Function& function = *callee.function;
      double defaults = 0;
      for (const Attribute& attribute : function.attributes) {
        ForEachLeaf<GraphId>(attribute.value,
                             [&](GraphId id) { defaults += Count(function, id, depth); });
      }
      callee.count = (1 + defaults) * (1 + Count(function, kBody, depth));
    }
    return *callee.count;
  }

  std::map<OpName, Callee> callees_;
};

}  // namespace

void CheckInlining(const Module& module) {
  const Function* main = module.main();
  if (main == nullptr || module.functions.size() == 1) {
    return;
  }
  double added = InlinedNodeCounter(module).Count(*main, kBody, 0);
  for (const Graph& graph : main->graphs) {
    added -= static_cast<double>(graph.nodes.size());
  }
  if (added > kMaxInlinedNodes) {
    Fail(ErrorCode::kUnsupported, "calls of the model's functions unfold to more than {} nodes",
         kMaxInlinedNodes);
  }
}

}  // namespace gconv::ir
