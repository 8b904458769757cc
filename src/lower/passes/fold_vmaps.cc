#include "lower/passes/fold_vmaps.h"

#include <unordered_set>
#include <utility>
#include <vector>

#include "base/error.h"
#include "ir/pytorch.h"
#include "lower/op_traits.h"

namespace gconv::lower::passes {
namespace {

using ValueSet = std::unordered_set<ir::ValueId>;

struct OpenVmap {
  ir::Node map;
  ir::Graph body;
  std::vector<ir::Datum> tensors;
  std::vector<ir::Datum> in_dims;
  std::vector<ir::Datum> out_dims;
  std::vector<ir::Node> checks;  // Of the results, which must come after the map.
  ValueSet batched;              // What the body defines.
};

void RequireVmap(bool holds, std::string_view problem) {
  if (!holds) {
    Fail(ErrorCode::kUnsupported, "gconv cannot express a vmap that {}", problem);
  }
}

class VmapFolder {
 public:
  explicit VmapFolder(ir::Function& function) : function_(function) {}

  std::vector<ir::Node> Fold(std::vector<ir::Node> nodes) && {
    for (ir::Node& node : nodes) {
      if (!open_.empty() && node.op.domain == "gconv" && node.outputs.empty() &&
          Uses(node, out_of_scope_)) {
        open_.back().checks.push_back(std::move(node));
        continue;
      }
      RequireVmap(!Uses(node, out_of_scope_), "lets a slice escape");
      if (node.op.domain == ir::kFunctorchDomain) {
        Follow(node);
      } else {
        // Such a write would move ahead of the reads that it follows.
        const bool is_moved = !open_.empty() && !Uses(node, open_.back().batched);
        RequireVmap(!is_moved || !(OutOfPlaceVariant(node.op) || OutArgument(node) != nullptr),
                    "writes to a tensor that all its slices share");
        Place(std::move(node));
      }
    }
    RequireVmap(open_.empty(), "does not end");
    return std::move(outermost_);
  }

 private:
  bool Uses(const ir::Node& node, const ValueSet& values) const {
    bool uses = false;
    if (!values.empty()) {
      ForEachUse(function_, node, [&](ir::ValueId value) { uses |= values.contains(value); });
    }
    return uses;
  }

  // In the innermost `vmap` that it depends on.
  void Place(ir::Node node) {
    for (OpenVmap& vmap : std::views::reverse(open_)) {
      if (Uses(node, vmap.batched)) {
        for (const std::optional<ir::ValueId> output : node.outputs) {
          if (output) {
            vmap.batched.insert(*output);
          }
        }
        vmap.body.nodes.push_back(std::move(node));
        return;
      }
    }
    outermost_.push_back(std::move(node));
  }

  void Follow(const ir::Node& node) {
    const std::string& name = node.op.name;
    if (name == "lazy_load_decompositions") {
      return;
    }
    if (name == "_vmap_increment_nesting" && node.inputs.size() == 2) {
      RequireVmap(node.inputs[1] == ir::Datum(std::string("error")), "may draw random numbers");
      open_.emplace_back().map = {.op = {"gconv", "map"},
                                  .inputs = {node.inputs[0]},
                                  .module_path = node.module_path,
                                  .source = node.source};
      return;
    }
    RequireVmap(!open_.empty(), "has no start");
    if (name == "_vmap_decrement_nesting") {
      Close();
      return;
    }
    const bool adds = name == "_add_batch_dim";
    RequireVmap(node.inputs.size() == (adds ? 3 : 4) && node.inputs[0].Is<ir::ValueId>() &&
                    node.outputs.size() == 1 && node.outputs[0],
                "has an unknown call");
    OpenVmap& vmap = open_.back();
    const ir::ValueId operand = std::get<ir::ValueId>(node.inputs[0]);
    if (adds) {
      RequireVmap(!vmap.batched.contains(operand), "slices a tensor twice");
      vmap.tensors.emplace_back(operand);
      vmap.in_dims.push_back(node.inputs[1]);
      vmap.body.inputs.push_back(*node.outputs[0]);
      vmap.batched.insert(*node.outputs[0]);
    } else {
      vmap.body.results.push_back({operand, function_.values[operand].type});
      vmap.out_dims.push_back(node.inputs[3]);
      vmap.map.outputs.push_back(node.outputs[0]);
      out_of_scope_.insert(*node.outputs[0]);
    }
  }

  void Close() {
    OpenVmap vmap = std::move(open_.back());
    open_.pop_back();
    out_of_scope_.merge(vmap.batched);
    for (const std::optional<ir::ValueId> output : vmap.map.outputs) {
      out_of_scope_.erase(*output);
    }
    for (const auto* list : {&vmap.tensors, &vmap.in_dims, &vmap.out_dims}) {
      vmap.map.inputs.emplace_back(ir::MakeList(*list));
    }
    vmap.map.attributes.push_back({"body", function_.graphs.Add(std::move(vmap.body))});
    Place(std::move(vmap.map));
    for (ir::Node& check : vmap.checks) {
      RequireVmap(!Uses(check, out_of_scope_), "lets a slice escape");
      Place(std::move(check));
    }
  }

  ir::Function& function_;
  std::vector<ir::Node> outermost_;
  std::vector<OpenVmap> open_;
  ValueSet out_of_scope_;
};

}  // namespace

void FoldVmaps(ir::Function& function) {
  for (size_t index = 0, count = function.graphs.size(); index < count; ++index) {
    const auto id = static_cast<ir::GraphId>(index);
    const auto is_vmap = [](const ir::Node& node) {
      return node.op.domain == ir::kFunctorchDomain;
    };
    if (std::ranges::none_of(function.graphs[id].nodes, is_vmap)) {
      continue;
    }
    std::vector<ir::Node> nodes = VmapFolder(function).Fold(std::move(function.graphs[id].nodes));
    function.graphs[id].nodes = std::move(nodes);
  }
}

}  // namespace gconv::lower::passes
