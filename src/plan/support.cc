#include "plan/support.h"

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "plan/host/steps.h"
#include "plan/rules/rules.h"
#include "plan/tracer.h"

namespace gconv::plan {
namespace {

bool CanRun(const Scope& scope, const ir::OpName& op, int64_t opset) {
  if (op.domain != ir::kOnnxDomain) {
    return FindRule(op) != nullptr;
  }
  if (opset < kOldestOpset || opset > kNewestOpset) {
    Fail(ErrorCode::kUnsupported, "gconv runs ONNX opsets {} to {}, and this model uses opset {}",
         kOldestOpset, kNewestOpset, opset);
  }
  return FindRule(op) != nullptr || FindHostStep(op) != nullptr ||
         scope.definitions().exists(op, opset);
}

void RequireTensorInputs(const ir::Function& function) {
  for (const ir::ValueId id : function.body().inputs) {
    const ir::Value& input = function.values[id];
    if (input.type.kind != ir::TypeKind::kTensor && input.type.kind != ir::TypeKind::kUnknown) {
      Fail(ErrorCode::kUnsupported, "input {} is {}, and gconv runs only on tensors",
           Quote(input.name), ToString(input.type));
    }
  }
}

void FindMissingOperators(const Scope& scope, const ir::RefusalHandler& refuse) {
  std::vector<const ir::Function*> pending = {&scope.function()};
  std::set<const ir::Function*> seen;
  while (!pending.empty()) {
    const ir::Function& function = *pending.back();
    pending.pop_back();
    const int64_t opset = OpsetVersion(function, ir::kOnnxDomain).value_or(scope.opset());
    for (const ir::Graph& graph : function.graphs) {
      for (const ir::Node& node : graph.nodes) {
        const ir::Function* local =
            FindRule(node.op) == nullptr ? scope.FindLocal(node.op) : nullptr;
        if (local == nullptr && !CanRun(scope, node.op, opset)) {
          refuse(function, node, "gconv cannot run this operator");
        } else if (local != nullptr && seen.insert(local).second) {
          pending.push_back(local);
        }
      }
    }
  }
}

// Traces each node whose operands' types are known. One that fails leaves its results unknown.
void FindRefusedNodes(const Scope& scope, std::span<const std::optional<prim::TensorType>> inputs,
                      const ir::RefusalHandler& refuse) {
  const ir::Function& function = scope.function();
  prim::expr::Builder builder;
  Tracer tracer(scope, builder, [](ir::ValueId) { return std::nullopt; });
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) {
      tracer.Bind(function.body().inputs[i], builder.Input(*inputs[i]));
    }
  }
  for (const ir::Node& node : function.body().nodes) {
    const auto is_known = [&](std::optional<ir::ValueId> id) { return !id || tracer.Find(*id); };
    try {
      // Whatever has no rule is listed already, or is driven by the host, or is a call.
      if (FindHostStep(node.op) == nullptr && std::ranges::all_of(InputIds(node), is_known) &&
          (scope.FindLocal(node.op) != nullptr || CanRun(scope, node.op, scope.opset()))) {
        tracer.Trace(node);
      }
    } catch (const Error& error) {
      // Any other error may be the fault of the sizes that were made up.
      if (error.code() == ErrorCode::kUnsupported && scope.FindLocal(node.op) == nullptr) {
        const std::string_view message = error.what();
        const std::string context = Describe(function, node) + ": ";
        refuse(function, node,
               std::string(message.substr(message.starts_with(context) ? context.size() : 0)));
      }
    } catch (const NeedsElements&) {
      continue;
    } catch (const NeedsHost&) {
      continue;
    }
  }
}

void RequireOperators(const Scope& scope) {
  std::map<ir::OpName, int> missing;
  FindMissingOperators(scope, [&](const ir::Function&, const ir::Node& node, const std::string&) {
    ++missing[node.op];
  });
  if (missing.empty()) {
    return;
  }
  std::vector<std::string> rows;
  rows.reserve(missing.size());
  for (const auto& [op, count] : missing) {
    rows.push_back(Format("{} ({} {})", ToString(op), count, count == 1 ? "node" : "nodes"));
  }
  Fail(ErrorCode::kUnsupported, "gconv can convert this model, but cannot run its {}",
       Join(rows, ", "));
}

}  // namespace

void RequireSupport(const Scope& scope) {
  RequireOperators(scope);
  RequireTensorInputs(scope.function());
}

void Survey(const Scope& scope, std::span<const std::optional<prim::TensorType>> inputs,
            const ir::RefusalHandler& refuse) {
  FindMissingOperators(scope, refuse);
  RequireTensorInputs(scope.function());
  FindRefusedNodes(scope, inputs, refuse);
}

}  // namespace gconv::plan
