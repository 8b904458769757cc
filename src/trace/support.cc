#include "trace/support.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "trace/branches.h"
#include "trace/rules/early_opsets.h"
#include "trace/tracer.h"

namespace gconv::trace {
namespace {

// The most elements that the check computes for one node.
constexpr int64_t kBudgetPerNode = int64_t{1} << 22;

bool CanRun(const Scope& scope, const ir::OpName& op, int64_t opset) {
  if (op.domain != ir::kOnnxDomain) {
    return IsBuiltIn(scope, op);
  }
  if (opset < 1 || opset > kNewestOpset) {
    Fail(ErrorCode::kUnsupported, "gconv runs ONNX opsets {} to {}, and this model uses opset {}",
         kOldestOpset, kNewestOpset, opset);
  }
  if (opset < kOldestOpset && !HasModernMeaning(op.name, opset)) {
    Fail(ErrorCode::kUnsupported,
         "{} had another meaning in opset {}, and gconv runs ONNX opsets {} to {}", op.name, opset,
         kOldestOpset, kNewestOpset);
  }
  return IsBuiltIn(scope, op) || scope.fallbacks().definitions.exists(op, opset);
}

// A tensor, a sequence of them, or an optional of either.
bool CanHold(const ir::Type& declared) {
  const ir::Type* type = &declared;
  for (const ir::TypeKind wrapper : {ir::TypeKind::kOptional, ir::TypeKind::kList}) {
    type = type->kind == wrapper ? type->element.data() : type;
  }
  return type->kind == ir::TypeKind::kTensor || type->kind == ir::TypeKind::kUnknown;
}

void RequireInputKinds(const ir::Function& function) {
  for (const ir::ValueId id : function.body().inputs) {
    const ir::Value& input = function.values[id];
    if (!CanHold(input.type)) {
      Fail(ErrorCode::kUnsupported,
           "input {} is {}, and gconv runs only on tensors, sequences of them and optionals",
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
        const ir::Function* local = IsBuiltIn(scope, node.op) ? nullptr : scope.FindLocal(node.op);
        if (local == nullptr && !CanRun(scope, node.op, opset)) {
          refuse(function, node, "gconv cannot run this operator");
        } else if (local != nullptr && seen.insert(local).second) {
          pending.push_back(local);
        }
      }
    }
  }
}

// As in a plan, an empty tensor is a constant.
std::optional<Traced> Placeholder(prim::expr::Builder& builder, const prim::TensorType& type) {
  return ElementCount(type.shape) > 0 ? builder.Input(type)
                                      : builder.Constant({type.dtype, type.shape, {}});
}

// Traces each node whose operands' types are known. The results of one that cannot be traced have
// their declared types, if any.
class SupportChecker {
 public:
  SupportChecker(const Scope& scope, prim::expr::Builder& builder, ir::RefusalHandler refuse)
      : scope_(scope), builder_(builder), refuse_(std::move(refuse)), tracer_(scope, builder) {}

  // Without a value, the declared type serves.
  void Assume(ir::ValueId id, std::optional<Traced> value) {
    value = value ? value : Declared(id);
    if (value) {
      tracer_.Bind(id, *value);
    } else {
      unknown_.insert(id);
    }
  }

  // Returns those of the graph's results that are known.
  TracedInputs Visit(const ir::Graph& graph) {
    for (const ir::Node& node : graph.nodes) {
      TracedInputs results = Visit(node);
      results.resize(node.outputs.size());
      for (size_t i = 0; i < results.size(); ++i) {
        if (node.outputs[i]) {
          Assume(*node.outputs[i], results[i] ? results[i] : tracer_.Find(*node.outputs[i]));
        }
      }
    }
    TracedInputs results;
    for (const ir::Result& result : graph.results) {
      results.push_back(tracer_.Find(result.value));
    }
    return results;
  }

 private:
  // Returns what is known of the results that the tracer has not bound.
  TracedInputs Visit(const ir::Node& node) {
    TracedInputs inputs;
    if (!Attempt(node, [&] { inputs = tracer_.InputsOf(node); })) {
      return {};
    }
    if (!IsBuiltIn(scope_, node.op)) {
      return scope_.FindLocal(node.op) != nullptr
                 ? VisitCall(node, inputs, scope_.Enter(node, {}), refuse_)
                 : VisitDefinition(node, inputs);
    }
    if (IsHostDriven(scope_, node.op)) {
      Attempt(node, [&] { scope_.fallbacks().host.check(scope_, node); });
      return VisitRegions(node, inputs);
    }
    if (HasKnownInputs(node)) {
      Attempt(node, [&] { tracer_.Trace(node); });
    }
    return {};
  }

  TracedInputs VisitRegions(const ir::Node& node, const TracedInputs& inputs) {
    std::optional<ir::GraphId> branch;
    Attempt(node, [&] { branch = tracer_.KnownBranch(node, inputs); });
    if (branch) {
      return Visit(scope_.function().graphs[*branch]);
    }
    TracedInputs results;
    ir::ForEachArgument<ir::GraphId>(node, [&](ir::GraphId id) {
      const ir::Graph& region = scope_.function().graphs[id];
      for (size_t i = 0; i < region.inputs.size(); ++i) {
        const bool carried = node.op.name == "Loop" && i < inputs.size();
        Assume(region.inputs[i], carried ? Unknown(inputs[i]) : std::nullopt);
      }
      results = Visit(region);
    });
    std::ranges::transform(results, results.begin(), [&](const auto& x) { return Unknown(x); });
    return IsBranch(node.op) ? results : TracedInputs();
  }

  TracedInputs VisitCall(const ir::Node& node, const TracedInputs& inputs, const Scope& callee,
                         const ir::RefusalHandler& refuse) {
    const ir::Graph& body = callee.function().body();
    const std::vector<std::optional<ir::ValueId>> ids = InputIds(node);
    SupportChecker inner(callee, builder_, refuse);
    for (size_t i = 0; i < ids.size(); ++i) {
      if (inputs[i] || (ids[i] && unknown_.contains(*ids[i]))) {
        inner.Assume(body.inputs[i], inputs[i]);
      }
    }
    return inner.Visit(body);
  }

  // The model has none of the nodes in ONNX's definition, so the first refusal is its caller's.
  TracedInputs VisitDefinition(const ir::Node& node, const TracedInputs& inputs) {
    if (!CanRun(scope_, node.op, scope_.opset())) {
      return {};  // It is listed already.
    }
    const auto refuse = [](const ir::Function&, const ir::Node& part, const std::string& reason) {
      Fail(ErrorCode::kUnsupported, "{} in its definition: {}", ToString(part.op), reason);
    };
    const bool known = HasKnownInputs(node);
    std::optional<Scope> callee;
    TracedInputs results;
    Attempt(node, [&] { callee = scope_.Enter(node, TypesOf(inputs)); }, /*report=*/known);
    if (callee) {
      Attempt(node, [&] {
        FindMissingOperators(*callee, refuse);
        results = known ? VisitCall(node, inputs, *callee, refuse) : TracedInputs();
      });
    }
    return results;
  }

  // Returns whether `body` came to its end.
  bool Attempt(const ir::Node& node, const std::function<void()>& body, bool report = true) {
    builder_.SetBudget(kBudgetPerNode);
    try {
      body();
      return true;
    } catch (const Error& error) {
      // Any other error may be caused by the sizes that were made up.
      if (report && error.code() == ErrorCode::kUnsupported) {
        const std::string_view message = error.what();
        const std::string context = Describe(scope_.function(), node) + ": ";
        refuse_(scope_.function(), node,
                std::string(message.substr(message.starts_with(context) ? context.size() : 0)));
      }
      return false;
    } catch (const NeedsElements&) {
      return false;
    } catch (const NeedsHost&) {
      return false;
    } catch (const prim::expr::OverBudget&) {
      return false;
    }
  }

  bool HasKnownInputs(const ir::Node& node) const {
    return std::ranges::none_of(InputIds(node), [&](std::optional<ir::ValueId> id) {
      return id && unknown_.contains(*id);
    });
  }

  // A tensor of the same type, whose elements are not known.
  std::optional<Traced> Unknown(const std::optional<Traced>& value) {
    const Value* tensor = value ? std::get_if<Value>(&*value) : nullptr;
    return tensor != nullptr ? Placeholder(builder_, tensor->type()) : std::nullopt;
  }

  std::optional<Traced> Declared(ir::ValueId id) {
    const ir::Type& type = scope_.function().values[id].type;
    if (type.kind != ir::TypeKind::kTensor || type.dtype == DType::kUndefined || !type.shape) {
      return std::nullopt;
    }
    Shape shape;
    for (const ir::Dim& dim : *type.shape) {
      const auto* size = std::get_if<int64_t>(&dim);
      shape.push_back(size != nullptr && *size >= 0 ? *size : 1);
    }
    return CheckedElementCount(shape) ? Placeholder(builder_, {type.dtype, shape}) : std::nullopt;
  }

  const Scope& scope_;
  prim::expr::Builder& builder_;
  ir::RefusalHandler refuse_;
  Tracer tracer_;
  std::unordered_set<ir::ValueId> unknown_;
};

void FindRefusedNodes(const Scope& scope, InputTypes inputs, const ir::RefusalHandler& refuse) {
  // A function may be called many times.
  std::set<const ir::Node*> refused;
  const auto refuse_once = [&](const ir::Function& function, const ir::Node& node,
                               const std::string& reason) {
    if (refused.insert(&node).second) {
      refuse(function, node, reason);
    }
  };
  const ir::Graph& body = scope.function().body();
  prim::expr::Builder builder;
  SupportChecker checker(scope, builder, refuse_once);
  for (size_t i = 0; i < body.inputs.size(); ++i) {
    if (i < inputs.size() && inputs[i]) {
      checker.Assume(body.inputs[i], Placeholder(builder, *inputs[i]));
    } else if (FindWeight(body, body.inputs[i]) == nullptr) {
      checker.Assume(body.inputs[i], std::nullopt);
    }
  }
  for (const ir::Weight& weight : body.weights) {
    // To read a strided weight is to copy it.
    const ir::Tensor& tensor = scope.state().tensors[scope.state().entries[weight.entry].tensor];
    if (tensor.storage && !IsContiguous(tensor.sizes, tensor.strides) &&
        ElementCount(tensor.sizes) > prim::expr::Builder::kFoldLimit) {
      checker.Assume(weight.value, Placeholder(builder, {tensor.dtype, tensor.sizes}));
    }
  }
  checker.Visit(body);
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
  RequireInputKinds(scope.function());
}

void RequireNodes(const Scope& scope, InputTypes inputs) {
  std::vector<std::string> rows;
  std::set<std::pair<ir::OpName, std::string>> listed;
  FindRefusedNodes(
      scope, inputs,
      [&](const ir::Function& function, const ir::Node& node, const std::string& reason) {
        if (listed.emplace(node.op, reason).second) {
          rows.push_back(Format("{}: {}", Describe(function, node), reason));
        }
      });
  if (!rows.empty()) {
    Fail(ErrorCode::kUnsupported, "{}", Join(rows, "; "));
  }
}

void FindUnsupported(const Scope& scope, InputTypes inputs, const ir::RefusalHandler& refuse) {
  FindMissingOperators(scope, refuse);
  RequireInputKinds(scope.function());
  FindRefusedNodes(scope, inputs, refuse);
}

}  // namespace gconv::trace
