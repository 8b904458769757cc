// Carries types through a graph, its regions and the functions that it calls.

#include <algorithm>
#include <memory>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "converters/onnx/onnx.h"
#include "lower/infer/infer.h"
#include "trace/tracer.h"
#include "type_inference/operators.h"
#include "type_inference/type_inference.h"

namespace gconv::type_inference {
namespace {

using lower::infer::Dims;
using Values = std::vector<ValueInfo>;

// The most precise type that covers both.
ir::Type Union(const ir::Type& a, const ir::Type& b) {
  if (WithoutSizes(a) != WithoutSizes(b)) {
    return WithoutShape(a) == WithoutShape(b) ? WithoutShape(a) : ir::Type();
  }
  ir::Type result = WithoutSizes(a);
  for (size_t axis = 0; a.shape && axis < a.shape->size(); ++axis) {
    (*result.shape)[axis] = (*a.shape)[axis] == (*b.shape)[axis] ? (*a.shape)[axis] : ir::Dim();
  }
  return result;
}

// The type with an axis added or removed. Which axis does not matter, since no size is kept.
ir::Type WithRankChanged(ir::Type type, int change) {
  if (type.shape) {
    type.shape.emplace(std::clamp<int64_t>(std::ssize(*type.shape) + change, 0, kMaxRank));
  }
  return type;
}

struct Findings {
  std::unordered_map<const ir::Value*, ir::Type> types;  // The union over all of a value's visits.
  bool revisiting = false;  // Loops then assume no ranks, so that nested ones take polynomial time.
};

// Visits one call of a function.
class CallVisitor {
 public:
  CallVisitor(const trace::Scope& scope, Findings& findings)
      : scope_(scope), function_(scope.function()), findings_(findings) {}

  void Bind(ir::ValueId id, const ValueInfo& value) {
    values_.insert_or_assign(id, value);
    const auto [found, first] = findings_.types.emplace(&function_.values[id], value.type);
    found->second = first ? value.type : Union(found->second, value.type);
  }

  // The graph's inputs must be bound, except for those that a call leaves out.
  Values Visit(const ir::Graph& graph) {
    for (const ir::Weight& weight : graph.weights) {
      const ir::TensorId id = scope_.state().entries[weight.entry].tensor;
      const ir::Tensor& tensor = scope_.state().tensors[id];
      const ValueInfo info{ir::TensorType(tensor.dtype, tensor.sizes)};
      if (std::ranges::count(graph.inputs, weight.value) == 0) {
        const bool small = tensor.storage && ElementCount(tensor.sizes) <= kLargestConstant;
        Bind(weight.value, small ? ConstantInfo(ToArray(scope_.state(), id)) : info);
      } else if (values_[weight.value].type == ir::Type()) {
        findings_.types.erase(&function_.values[weight.value]);
        Bind(weight.value, info);
      }
    }
    for (const ir::Node& node : graph.nodes) {
      Values results = VisitNode(node);
      results.resize(node.outputs.size());
      for (size_t i = 0; i < results.size(); ++i) {
        if (node.outputs[i]) {
          Bind(*node.outputs[i], results[i]);
        }
      }
    }
    Values results;
    for (const ir::Result& result : graph.results) {
      results.push_back(values_.contains(result.value) ? values_[result.value] : ValueInfo());
    }
    return results;
  }

 private:
  Values VisitRegion(const ir::Graph& region, Values arguments = {}) {
    arguments.resize(region.inputs.size());
    for (size_t i = 0; i < arguments.size(); ++i) {
      Bind(region.inputs[i], arguments[i]);
    }
    return Visit(region);
  }

  Values VisitNode(const ir::Node& node) {
    ir::Node call{.op = node.op, .outputs = node.outputs, .name = node.name};
    Values inputs;
    for (const std::optional<ir::ValueId> id : trace::InputIds(node)) {
      const bool given = id && values_.contains(*id);
      call.inputs.push_back(given ? ir::Datum(*id) : ir::Datum());
      inputs.push_back(given ? values_[*id] : ValueInfo());
    }
    std::vector<const ir::Graph*> regions;
    ir::ForEachArgument<ir::GraphId>(node,
                                     [&](auto id) { regions.push_back(&function_.graphs[id]); });
    for (const ir::Attribute& attribute : node.attributes) {
      if (const auto argument = scope_.FindArgument(node, attribute.name)) {
        call.attributes.push_back({attribute.name, *argument->value, attribute.notes});
      }
    }

    const bool standard = node.op.domain == ir::kOnnxDomain;
    const bool local = !trace::IsBuiltIn(scope_, node.op) && scope_.FindLocal(node.op) != nullptr;
    Values results = local ? VisitCall(call, inputs) : InferOperator(scope_, call, inputs);
    if (standard && node.op.name == "If" && regions.size() == 2) {
      return VisitBranches(*regions[0], *regions[1]);
    }
    if (standard && (node.op.name == "Loop" || node.op.name == "Scan") && regions.size() == 1) {
      return VisitLoop(call, inputs, *regions[0]);
    }
    for (const ir::Graph* region : regions) {
      VisitRegion(*region);
    }
    return results;
  }

  Values VisitCall(const ir::Node& call, const Values& inputs) {
    const trace::Scope callee = scope_.Enter(call, {});
    CallVisitor visitor(callee, findings_);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!call.inputs[i].Is<ir::None>()) {
        visitor.Bind(callee.function().body().inputs[i], inputs[i]);
      }
    }
    return visitor.Visit(callee.function().body());
  }

  Values VisitBranches(const ir::Graph& one, const ir::Graph& other) {
    Values results = VisitRegion(one);
    const Values others = VisitRegion(other);
    if (results.size() != others.size()) {
      Fail(ErrorCode::kBadFile, "the branches of an If differ in their number of results");
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const ir::Type either = Union(results[i].type, others[i].type);
      if (either == ir::Type() && results[i].type != either && others[i].type != either) {
        Fail(ErrorCode::kBadFile, "the branches of an If give the inconsistent types {} and {}",
             ToString(results[i].type), ToString(others[i].type));
      }
      results[i] = {either};
    }
    return results;
  }

  // The body of a Loop takes an iteration number, a condition and the carried values. That of a
  // Scan takes the carried values and a slice of each other input. Both give the carried values,
  // after a Loop's condition, and then slices to stack.
  Values VisitLoop(const ir::Node& call, const Values& inputs, const ir::Graph& body) {
    const size_t first = call.op.name == "Loop" ? 2 : 0;
    const size_t sliced =
        lower::infer::NodeInfo{.attributes = call.attributes}.Int("num_scan_inputs", 0);
    const size_t carried = inputs.size() - first - sliced;
    if (inputs.size() != body.inputs.size() || carried > inputs.size() ||
        body.results.size() < first / 2 + carried) {
      VisitRegion(body);
      return {};
    }
    Values arguments;
    for (size_t i = 0; i < first; ++i) {
      const bool is_vector = WithoutSizes(function_.values[body.inputs[i]].type).shape == Dims(1);
      arguments.push_back(
          {ir::TensorType(i == 0 ? DType::kInt64 : DType::kBool, Shape(is_vector ? 1 : 0, 1))});
    }
    for (size_t i = first; i < inputs.size(); ++i) {
      const ir::Type type = findings_.revisiting ? WithoutShape(inputs[i].type) : inputs[i].type;
      arguments.push_back({WithRankChanged(WithoutSizes(type), i < first + carried ? 0 : -1)});
    }
    Values results = VisitRegion(body, arguments);
    bool ranks_hold = true;
    for (size_t i = 0; i < carried; ++i) {
      const ir::Type& type = arguments[first + i].type;
      ranks_hold = ranks_hold && (!type.shape || type == WithoutSizes(results[first / 2 + i].type));
    }
    if (!ranks_hold) {
      findings_.revisiting = true;
      results = VisitLoop(call, inputs, body);
      findings_.revisiting = false;
      return results;
    }
    Values outputs;
    for (size_t i = 0; first / 2 + i < results.size(); ++i) {
      const ir::Type type = WithoutSizes(results[first / 2 + i].type);
      const bool ranked = i < carried && arguments[first + i].type.shape;
      outputs.push_back({i >= carried ? WithRankChanged(type, 1)
                         : ranked     ? type
                                      : WithoutShape(type)});
    }
    return outputs;
  }

  const trace::Scope& scope_;
  const ir::Function& function_;
  Findings& findings_;
  std::unordered_map<ir::ValueId, ValueInfo> values_;
};

void VisitMain(const ir::Module& module, Findings& findings) {
  // No node is run, so the host's operators are of no use.
  const trace::HostOperators none{[](const ir::OpName&) { return false; }, nullptr};
  const trace::Scope scope({std::shared_ptr<void>(), &module},
                           {none, {onnx::HasDefinition, onnx::Definition}});
  const ir::Function& main = *module.main();
  CallVisitor visitor(scope, findings);
  for (const ir::ValueId id : main.body().inputs) {
    const ir::Value& input = main.values[id];
    if (input.type == ir::Type() && FindWeight(main.body(), id) == nullptr) {
      Fail(ErrorCode::kBadFile,
           "the input {} has no type. Annotate that parameter of forward, as in x: \"f32[batch, "
           "3]\"",
           Quote(input.name));
    }
    visitor.Bind(id, DeclaredInfo(input.type));
  }
  visitor.Visit(main.body());
}

// A value of a local function gets a type only if it had one, since few files can hold those.
void StoreTypes(Findings& findings, ir::Module& module) {
  for (ir::Function& function : module.functions) {
    const bool is_main = &function == module.main();
    for (const ir::ValueId id : function.body().inputs) {
      if (const ir::Value& input = function.values[id]; is_main && input.type != ir::Type()) {
        findings.types[&input] = input.type;
      }
    }
    const auto is_visited = [&](const ir::Value& value) { return findings.types.contains(&value); };
    if (!is_main && std::ranges::none_of(function.values, is_visited)) {
      continue;
    }
    const auto store = [&](const ir::Value& value, ir::Type& type) {
      type = is_main || type != ir::Type() ? findings.types[&value] : type;
    };
    for (ir::Value& value : function.values) {
      store(value, value.type);
    }
    for (ir::Graph& graph : function.graphs) {
      for (ir::Result& result : graph.results) {
        store(function.values[result.value], result.type);
      }
    }
  }
}

// ONNX requires a dtype and a rank of each output.
ir::Type OutputType(const ir::Value& value, const ir::Type& declared) {
  const bool unknown = value.type == ir::Type();
  if (!unknown && (value.type.shape || value.type.kind != ir::TypeKind::kTensor)) {
    return value.type;
  }
  if (declared == ir::Type() || (!unknown && value.type != WithoutShape(declared))) {
    Fail(
        ErrorCode::kBadFile,
        "the {} of the output {} cannot be inferred. State it in the return annotation of forward, "
        "as in -> \"{}[?, ?]\" for rank 2",
        unknown ? "type" : "rank", Quote(value.name),
        DTypeName(unknown ? DType::kFloat32 : value.type.dtype));
  }
  return WithoutSizes(declared);
}

}  // namespace

void InferOnnxTypes(ir::Module& module) {
  WithContext("inferring its types", [&] {
    ir::Function& main = module.functions[0];
    const std::vector<ir::Result> declared = main.body().results;
    Findings findings;
    try {
      VisitMain(module, findings);
    } catch (const Error&) {
      StoreTypes(findings, module);
      throw;
    }
    StoreTypes(findings, module);
    for (size_t i = 0; i < declared.size(); ++i) {
      main.body().results[i].type = OutputType(main.values[declared[i].value], declared[i].type);
    }
  });
}

}  // namespace gconv::type_inference
