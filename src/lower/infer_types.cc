#include "lower/infer_types.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "base/dtype.h"
#include "base/error.h"
#include "ir/pytorch.h"
#include "lower/lower.h"
#include "lower/op_traits.h"
#include "lower/passes/functionalize.h"
#include "lower/passes/inline_modes.h"
#include "lower/rules/rules.h"
#include "lower/split_count.h"
#include "lower/translator.h"

namespace gconv::lower {
namespace {

// The limit on unused results that are added to the splits of one graph. Each costs memory, and a
// few bytes of code can ask for any number of them.
constexpr int64_t kMaxUnusedResults = 30'000;

bool HasRules(const ir::Function& function) {
  return std::ranges::all_of(function.graphs, [](const ir::Graph& graph) {
    return std::ranges::all_of(graph.nodes, [](const ir::Node& node) {
      return IsMode(node) || HasBackward(node) ||
             FindRule(OutOfPlaceVariant(node.op).value_or(node.op)) != nullptr;
    });
  });
}

class TypeInferrer {
 public:
  explicit TypeInferrer(ir::Function& function)
      : function_(function),
        emitter_(scratch_, kDefaultOpset),
        values_(function_.values.size()),
        read_(function_.values.size()),
        lowerable_(HasRules(function_)) {}

  void Run() {
    for (const ir::Graph& graph : function_.graphs) {
      for (const ir::Node& node : graph.nodes) {
        ir::ForEachArgument<ir::ValueId>(node, [&](ir::ValueId id) { read_[Index(id)] = true; });
      }
      for (const ir::Result& result : graph.results) {
        read_[Index(result.value)] = true;
      }
    }
    for (const ir::ValueId input : function_.body().inputs) {
      KeepType(input);
    }
    for (const ir::Weight& weight : function_.body().weights) {
      KeepType(weight.value);
    }
    Walk(ir::kBody);
  }

 private:
  ir::Type& TypeOf(ir::ValueId id) { return function_.values[id].type; }

  // Takes the recorded type as true, so that later nodes can be inferred from it.
  void KeepType(ir::ValueId id) {
    const ir::Type& type = TypeOf(id);
    if (const std::optional<infer::TensorInfo> info = RecordedInfo(type)) {
      values_[Index(id)] = emitter_.AddValue("value", *info);
    }
  }

  // Forgets a recorded type that an edit may have made stale. A graph that cannot be lowered keeps
  // its types, since nothing is computed from them.
  void DropType(ir::ValueId id) {
    if (lowerable_) {
      TypeOf(id) = {IsNumber(TypeOf(id)) ? ir::TypeKind::kInt : ir::TypeKind::kUnknown};
    } else {
      KeepType(id);
    }
  }

  void Walk(ir::GraphId id) {
    for (ir::Node& node : function_.graphs[id].nodes) {
      if (node.op.domain == ir::kRegionDomain) {
        VisitRegions(node);
      } else if (HasBackward(node)) {
        PassOnTypes(node);
      } else if (!TryRule(node)) {
        ir::ForEachArgument<ir::GraphId>(node, [&](ir::GraphId region) {
          std::ranges::for_each(function_.graphs[region].inputs,
                                [&](auto input) { DropType(input); });
          Walk(region);
        });
        for (const std::optional<ir::ValueId> output : node.outputs) {
          if (output) {
            DropType(*output);
          }
        }
      }
    }
    for (ir::Result& result : function_.graphs[id].results) {
      result.type = TypeOf(result.value);
    }
  }

  // Nothing is computed from the types in its backward graph.
  void PassOnTypes(const ir::Node& node) {
    const auto* results = node.inputs.empty() ? nullptr : node.inputs[0].As<ir::Collection>();
    const size_t count = results != nullptr ? results->items.size() : 0;
    for (size_t i = 0; i < std::min(count, node.outputs.size()); ++i) {
      if (const auto* result = results->items[i].As<ir::ValueId>();
          result != nullptr && node.outputs[i]) {
        TypeOf(*node.outputs[i]) = TypeOf(*result);
        values_[Index(*node.outputs[i])] = values_[Index(*result)];
      }
    }
  }

  // A loop carries values of unchanging types. The result of `cond` has the type that both
  // branches agree on.
  void VisitRegions(const ir::Node& node) {
    const size_t outer_modes = modes_.size();
    if (IsMode(node)) {
      modes_.push_back(&node);
    }
    std::vector<const ir::Graph*> regions;
    ir::ForEachArgument<ir::GraphId>(node, [&](ir::GraphId region) {
      const std::vector<ir::ValueId>& inputs = function_.graphs[region].inputs;
      for (size_t i = 0; i < inputs.size(); ++i) {
        const auto* initial = i < node.inputs.size() ? node.inputs[i].As<ir::ValueId>() : nullptr;
        TypeOf(inputs[i]) = initial != nullptr ? TypeOf(*initial) : ir::Type{ir::TypeKind::kInt};
        KeepType(inputs[i]);
      }
      Walk(region);
      regions.push_back(&function_.graphs[region]);
    });
    modes_.resize(outer_modes);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!node.outputs[i] || regions.empty() || i >= regions.back()->results.size()) {
        continue;
      }
      const ir::ValueId result = regions.back()->results[i].value;
      ir::Type& type = TypeOf(*node.outputs[i]) = TypeOf(result);
      if (node.op.name == "cond" && i < regions[0]->results.size()) {
        Unify(type, regions[0]->results[i].type);
      }
      KeepType(*node.outputs[i]);
      if (IsMode(node)) {
        values_[Index(*node.outputs[i])] = values_[Index(result)];
      }
    }
  }

  static void Unify(ir::Type& type, const ir::Type& other) {
    if (!type.shape || !other.shape || type.shape->size() != other.shape->size() ||
        type.dtype != other.dtype) {
      type = IsNumber(type) ? type : ir::Type();
      return;
    }
    for (size_t axis = 0; axis < type.shape->size(); ++axis) {
      ir::Dim& size = (*type.shape)[axis];
      size = size == (*other.shape)[axis] ? size : ir::Dim();
    }
  }

  bool TryRule(ir::Node& node) {
    bool known = true;
    ir::ForEachArgument<ir::ValueId>(node, [&](auto id) { known = known && values_[Index(id)]; });
    ir::ForEachArgument<ir::GraphId>(node, [&](ir::GraphId) { known = false; });
    if (!known || node.outputs.empty()) {
      return false;
    }
    try {
      AddUnusedSplitResults(node);
      return LowerAlone(node, true) || LowerAlone(node, false);
    } catch (const Error&) {
      return false;
    }
  }

  // Code may take only some pieces of a split, and is written back as unpacking them all.
  void AddUnusedSplitResults(ir::Node& node) {
    const auto value_of = [&](ir::ValueId id) { return *values_[Index(id)]; };
    const int64_t unused = CountSplitResults(node, value_of).value_or(0) - std::ssize(node.outputs);
    if (unused > 0 && unused <= unused_result_budget_) {
      unused_result_budget_ -= unused;
      node.outputs.resize(node.outputs.size() + unused);
    }
  }

  // Lowers a function of this node alone, within its modes. A rule may refuse a result only if it
  // is read, so `all` may have to be false.
  bool LowerAlone(const ir::Node& node, bool all) {
    std::vector<Value> operands;
    std::vector<ir::ValueId> outputs;
    ir::Function alone = Isolate(node, all, operands, outputs);
    std::vector<Value> results;
    try {
      passes::InlineModes(alone);
      passes::Functionalize(alone, scratch_);
      results = Translator(alone, scratch_, emitter_, nullptr).Translate(ir::kBody, operands);
    } catch (const Error&) {
      return false;
    }
    const std::optional<ir::Device> device = DeviceOf(node);
    for (const std::optional<ir::ValueId> output : node.outputs) {
      if (output) {
        TypeOf(*output) = IsNumber(TypeOf(*output)) ? TypeOf(*output) : ir::Type();
      }
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const DType dtype = results[i].dtype();
      ir::Type& type = TypeOf(outputs[i]);
      const ir::TypeKind whole = dtype == DType::kBool ? ir::TypeKind::kBool : ir::TypeKind::kInt;
      type = IsNumber(type) ? ir::Type{IsFloat(dtype) ? ir::TypeKind::kFloat : whole}
                            : ir::Type{ir::TypeKind::kTensor, dtype, results[i].dims(), device};
      values_[Index(outputs[i])] = results[i];
    }
    return true;
  }

  ir::Function Isolate(ir::Node node, bool all, std::vector<Value>& operands,
                       std::vector<ir::ValueId>& outputs) {
    ir::Function alone;
    alone.graphs.Add({});
    ir::ForEachArgument<ir::ValueId>(node, [&](ir::ValueId& id) {
      operands.push_back(*values_[Index(id)]);
      id = alone.body().inputs.emplace_back(alone.values.Add(function_.values[id]));
    });
    ir::Graph inner;
    for (std::optional<ir::ValueId>& output : node.outputs) {
      if (output && (all || read_[Index(*output)])) {
        outputs.push_back(*output);
        output = alone.values.Add({function_.values[*output].name});
        inner.results.push_back({*output});
      } else {
        output.reset();
      }
    }
    inner.nodes.push_back(std::move(node));
    for (const ir::Node* mode : std::views::reverse(modes_)) {
      ir::Graph outer{.nodes = {{mode->op, mode->inputs}}};
      for (size_t i = 0; i < outputs.size(); ++i) {
        outer.results.push_back({alone.values.Add({"result"})});
        outer.nodes[0].outputs.emplace_back(outer.results.back().value);
      }
      outer.nodes[0].attributes = {{"body", alone.graphs.Add(std::exchange(inner, {}))}};
      inner = std::move(outer);
    }
    alone.body().nodes = std::move(inner.nodes);
    alone.body().results = std::move(inner.results);
    return alone;
  }

  // A tensor of rank 0 on the CPU may join those on another device.
  std::optional<ir::Device> DeviceOf(const ir::Node& node) {
    ir::Device device{"cpu"};
    ir::ForEachArgument<ir::ValueId>(node, [&](ir::ValueId id) {
      device = device.kind == "cpu" ? TypeOf(id).device.value_or(device) : device;
    });
    ir::ForEachArgument<ir::Device>(node, [&](const ir::Device& named) { device = named; });
    return device;
  }

  ir::Function& function_;
  ir::State scratch_;
  Emitter emitter_;
  std::vector<std::optional<Value>> values_;
  std::vector<bool> read_;
  std::vector<const ir::Node*> modes_;  // The regions around the current node.
  bool lowerable_;
  int64_t unused_result_budget_ = kMaxUnusedResults;
};

}  // namespace

void InferTypes(ir::Module& module) {
  for (ir::Function& function : module.functions) {
    TypeInferrer(function).Run();
  }
}

}  // namespace gconv::lower
