#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/text.h"
#include "ir/verify.h"
#include "ir/verify_internal.h"

namespace gconv::ir::internal {
namespace {

// Checks that a function is in SSA form, and that its regions form a tree.
class FunctionVerifier {
 public:
  FunctionVerifier(const State& state, const Function& function)
      : state_(state),
        function_(function),
        defined_(function.values.size()),
        entered_(function.graphs.size()) {}

  void Run() {
    Require(function_.role <= Role::kOperator && function_.mode <= Mode::kEval,
            "its role or mode is not known");
    for (const Attribute& attribute : function_.attributes) {
      VerifyDatum(state_, attribute.value, Place::kNode);
      ForEachLeaf<ValueId>(attribute.value, [&](ValueId id) { Use(id); });
      ForEachLeaf<GraphId>(attribute.value, [&](GraphId id) { VerifyGraph(id); });
    }
    VerifyGraph(kBody);
    Require(std::ranges::count(entered_, false) == 0, "a region belongs to no node");
    Require(std::ranges::count(defined_, false) == 0, "a value is never defined");
    if (function_.signature) {
      VerifySignature(*function_.signature);
    }
  }

 private:
  using Scope = std::unordered_map<std::string_view, ValueId>;

  const Value& ValueAt(ValueId id) const {
    Require(function_.values.Contains(id), "value {} does not exist", Index(id));
    return function_.values[id];
  }

  void Define(ValueId id) {
    const Value& value = ValueAt(id);
    Require(!value.name.empty(), "value {} has no name", Index(id));
    if (defined_[Index(id)] || !scopes_.back().emplace(value.name, id).second) {
      Fail(ErrorCode::kBadFile, "{} is defined twice", Quote(value.name));
    }
    defined_[Index(id)] = true;
    VerifyType(value.type);
  }

  // Looks the value up by name, as ONNX and Python would, to see that nothing hides it.
  void Use(ValueId id) const {
    const std::string& name = ValueAt(id).name;
    for (size_t depth = scopes_.size(); depth-- > 0;) {
      if (const auto found = scopes_[depth].find(name); found != scopes_[depth].end()) {
        if (found->second == id) {
          return;
        }
        Fail(ErrorCode::kBadFile, "{} is hidden by another value of that name", Quote(name));
      }
    }
    Fail(ErrorCode::kBadFile, "{} is used where it is not defined", Quote(name));
  }

  void VerifyNode(const Node& node) {
    Require(!node.op.name.empty(), "it names no operator");
    for (const Datum& input : node.inputs) {
      VerifyDatum(state_, input, Place::kNode);
    }
    std::unordered_set<std::string_view> names;
    for (const Attribute& attribute : node.attributes) {
      if (!names.insert(attribute.name).second) {
        Fail(ErrorCode::kBadFile, "attribute {} is given twice", Quote(attribute.name));
      }
      VerifyDatum(state_, attribute.value, Place::kNode);
    }
    ForEachArgument<AttributeRef>(node, [&](const AttributeRef&) {
      Require(function_.role == Role::kOperator, "only a definition may refer to an attribute");
    });
    ForEachArgument<ValueId>(node, [&](ValueId id) { Use(id); });
    ForEachArgument<GraphId>(node, [&](GraphId id) { VerifyGraph(id); });
    for (const std::optional<ValueId> output : node.outputs) {
      if (output) {
        Define(*output);
      }
    }
  }

  void VerifyGraph(GraphId id) {
    Require(function_.graphs.Contains(id), "graph {} does not exist", Index(id));
    Require(!entered_[Index(id)], "graph {} is used twice", Index(id));
    Require(std::ssize(scopes_) <= kMaxNesting, "regions nest more than {} deep", kMaxNesting);
    entered_[Index(id)] = true;
    const Graph& graph = function_.graphs[id];
    scopes_.emplace_back();
    std::unordered_set<ValueId> without_default;
    for (const ValueId input : graph.inputs) {
      Define(input);
      without_default.insert(input);
    }
    for (const Weight& weight : graph.weights) {
      Require(state_.entries.Contains(weight.entry), "a weight's state entry does not exist");
      if (without_default.erase(weight.value) == 0) {
        Define(weight.value);
      }
    }
    for (const Node& node : graph.nodes) {
      WithContext([&] { return Describe(function_, node); }, [&] { VerifyNode(node); });
    }
    for (const Result& result : graph.results) {
      Use(result.value);
      VerifyType(result.type);
    }
    scopes_.pop_back();
  }

  void VerifySignature(const Signature& signature) const {
    const Graph& body = function_.body();
    std::unordered_set<ValueId> allowed(body.inputs.begin(), body.inputs.end());
    const auto check = [&](const Datum& tree) {
      VerifyDatum(state_, tree, Place::kSignature);
      ForEachLeaf<ValueId>(tree, [&](ValueId id) {
        Require(allowed.contains(id), "the signature misplaces value {}", Index(id));
      });
    };
    for (const Parameter& parameter : signature.parameters) {
      check(parameter.tree);
      VerifyDatum(state_, parameter.default_value.value_or(None()), Place::kPlainData);
    }
    for (const Weight& weight : body.weights) {
      allowed.insert(weight.value);
    }
    std::ranges::for_each(signature.written, check);
    allowed.clear();
    for (const Result& result : body.results) {
      allowed.insert(result.value);
    }
    check(signature.result);
    if (signature.module_calls) {
      VerifyDatum(state_, *signature.module_calls, Place::kPlainData);
    }
  }

  const State& state_;
  const Function& function_;
  std::vector<bool> defined_;
  std::vector<bool> entered_;
  std::vector<Scope> scopes_;
};

}  // namespace

void VerifyFunction(const State& state, const Function& function) {
  FunctionVerifier(state, function).Run();
}

}  // namespace gconv::ir::internal
