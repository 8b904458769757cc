#include "lower/passes/inline_modes.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/dtype.h"
#include "base/error.h"
#include "base/text.h"
#include "ir/pytorch.h"
#include "lower/op_traits.h"

namespace gconv::lower::passes {
namespace {

struct DeviceMode {
  DType dtype;
  bool enabled = false;
};

using Modes = std::map<std::string, DeviceMode>;

template <typename T>
const T* Positional(const ir::Node& node, size_t position) {
  return position < node.inputs.size() ? node.inputs[position].As<T>() : nullptr;
}

Modes Enter(const ir::Node& autocast, Modes modes) {
  const auto* device = Positional<std::string>(autocast, 0);
  const auto* dtype = Positional<DType>(autocast, 1);
  const auto* enabled = Positional<bool>(autocast, 2);
  if (device == nullptr || enabled == nullptr) {
    Fail(ErrorCode::kBadFile, "it lacks its device or whether it is enabled");
  }
  if (*enabled && *device != "cpu" && *device != "cuda") {
    Fail(ErrorCode::kUnsupported, "gconv does not know how autocast works on {}", Quote(*device));
  }
  DeviceMode& mode = modes[*device];
  mode = {dtype != nullptr ? *dtype : mode.dtype, *enabled};
  return modes;
}

class Inliner {
 public:
  explicit Inliner(ir::Function& function) : function_(function) {}

  void Rewrite(ir::GraphId id, const Modes& modes) {
    std::vector<ir::Node> nodes;
    Append(id, modes, nodes);
    function_.graphs[id].nodes = std::move(nodes);
  }

 private:
  void Append(ir::GraphId id, const Modes& modes, std::vector<ir::Node>& nodes) {
    for (ir::Node& node : std::exchange(function_.graphs[id].nodes, {})) {
      if (IsMode(node)) {
        WithContext([&] { return Describe(function_, node); }, [&] { Inline(node, modes, nodes); });
        continue;
      }
      ir::ForEachArgument<ir::ValueId>(node, [&](ir::ValueId& value) { Substitute(value); });
      if (HasBackward(node)) {
        DropBackward(node);
        continue;
      }
      ir::ForEachArgument<ir::GraphId>(node, [&](ir::GraphId region) { Rewrite(region, modes); });
      for (const auto& [device, mode] : modes) {
        if (mode.enabled) {
          CastOperands(node, device, mode.dtype, nodes);
        }
      }
      nodes.push_back(std::move(node));
    }
    for (ir::Result& result : function_.graphs[id].results) {
      Substitute(result.value);
    }
  }

  void Inline(const ir::Node& node, const Modes& modes, std::vector<ir::Node>& nodes) {
    const ir::Datum* attribute = FindAttribute(node, "body");
    const auto* id = attribute != nullptr ? attribute->As<ir::GraphId>() : nullptr;
    const ir::Graph* body = id != nullptr ? &function_.graphs[*id] : nullptr;
    if (body == nullptr || !body->inputs.empty() || !body->weights.empty() ||
        body->results.size() != node.outputs.size()) {
      Fail(ErrorCode::kBadFile, "it needs a body with no inputs and a result for each output");
    }
    Append(*id, node.op.name == "autocast" ? Enter(node, modes) : modes, nodes);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i]) {
        replacements_[*node.outputs[i]] = body->results[i].value;
      }
    }
  }

  void DropBackward(const ir::Node& node) {
    const auto* results = Positional<ir::Collection>(node, 0);
    if (results == nullptr || results->items.size() != node.outputs.size() ||
        !std::ranges::all_of(results->items, &ir::Datum::Is<ir::ValueId>)) {
      Fail(ErrorCode::kBadFile, "{} needs a tensor for each output", Describe(function_, node));
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i]) {
        replacements_[*node.outputs[i]] = *results->items[i].As<ir::ValueId>();
      }
    }
    Clear(node);
  }

  void Clear(const ir::Node& owner) {
    ir::ForEachArgument<ir::GraphId>(owner, [&](ir::GraphId region) {
      for (const ir::Node& node : std::exchange(function_.graphs[region], {}).nodes) {
        Clear(node);
      }
    });
  }

  void Substitute(ir::ValueId& value) const {
    if (const auto found = replacements_.find(value); found != replacements_.end()) {
      value = found->second;
    }
  }

  bool IsEligible(ir::ValueId value, const std::string& device) const {
    const ir::Type& type = function_.values[value].type;
    return type.kind == ir::TypeKind::kTensor && IsFloat(type.dtype) &&
           type.dtype != DType::kFloat64 && (type.device ? type.device->kind : "cpu") == device;
  }

  // Edited code may lack a type, and then a cast would be left out unseen.
  void RequireType(const ir::Node& node, ir::ValueId value) const {
    if (function_.values[value].type.kind == ir::TypeKind::kUnknown) {
      Fail(ErrorCode::kUnsupported, "gconv cannot tell what autocast does to {}. Cast by hand.",
           Describe(function_, node));
    }
  }

  std::optional<DType> Target(const ir::Node& node, const std::string& device, DType low) const {
    const OpTraits traits = TraitsOf(node.op);
    const CastPolicy policy = device == "cuda" ? traits.cuda : traits.cpu;
    if (policy != CastPolicy::kUnchanged) {
      ir::ForEachArgument<ir::ValueId>(node, [&](ir::ValueId value) { RequireType(node, value); });
    }
    if (policy == CastPolicy::kResultDType && !node.outputs.empty() && node.outputs[0]) {
      RequireType(node, *node.outputs[0]);
    }
    switch (policy) {
      case CastPolicy::kUnchanged:
        break;
      case CastPolicy::kLow:
        return low;
      case CastPolicy::kFloat32:
        return DType::kFloat32;
      case CastPolicy::kPromote:
        ir::ForEachArgument<ir::ValueId>(node, [&](ir::ValueId value) {
          if (IsEligible(value, device) && function_.values[value].type.dtype == DType::kFloat32) {
            low = DType::kFloat32;
          }
        });
        return low;
      case CastPolicy::kResultDType:
        if (!node.outputs.empty() && node.outputs[0] && IsEligible(*node.outputs[0], device)) {
          return function_.values[*node.outputs[0]].type.dtype;
        }
    }
    return std::nullopt;
  }

  void CastOperands(ir::Node& node, const std::string& device, DType low,
                    std::vector<ir::Node>& nodes) {
    const std::optional<DType> dtype = Target(node, device, low);
    ir::ForEachArgument<ir::ValueId>(node, [&](ir::ValueId& value) {
      if (!dtype || !IsEligible(value, device) || function_.values[value].type.dtype == dtype) {
        return;
      }
      ir::Value cast = function_.values[value];
      cast.name = Format("{}_{}", cast.name, DTypeName(*dtype));
      cast.type.dtype = *dtype;
      nodes.push_back({.op = {std::string(ir::kAtenDomain), "_to_copy"},
                       .inputs = {value},
                       .attributes = {{"dtype", *dtype}},
                       .outputs = {function_.values.Add(std::move(cast))},
                       .module_path = node.module_path,
                       .source = node.source});
      value = *nodes.back().outputs[0];
    });
  }

  ir::Function& function_;
  std::unordered_map<ir::ValueId, ir::ValueId> replacements_;
};

}  // namespace

void InlineModes(ir::Function& function) {
  Inliner(function).Rewrite(ir::kBody, {{"cpu", {DType::kBFloat16}}, {"cuda", {DType::kFloat16}}});
}

}  // namespace gconv::lower::passes
