#include "converters/readable/onnx/outline.h"

#include <algorithm>

#include "converters/readable/file/weights_file.h"
#include "converters/readable/onnx/buffers.h"
#include "converters/readable/onnx/scopes.h"
#include "converters/readable/onnx/support.h"
#include "converters/readable/onnx/value_types.h"
#include "converters/readable/syntax/literals.h"
#include "converters/readable/syntax/names.h"
#include "converters/readable/syntax/parser.h"
#include "converters/readable/syntax/unparser.h"
#include "converters/readable/tree/instances.h"
#include "converters/readable/tree/modules.h"

namespace gconv::readable::onnx {
namespace {

class Outliner {
 public:
  explicit Outliner(const ir::Module& module)
      : state_(module.state),
        function_(*module.main()),
        nodes_(function_.body().nodes),
        facts_(function_, state_),
        scopes_(FindScopes(function_, state_)),
        types_(GuessTypes(function_, state_)),
        buffers_(FindBuffers(module)) {}

  Outline Run() && {
    for (const ir::Weight& weight : function_.body().weights) {
      entries_[weight.value] = weight.entry;
    }
    for (size_t i = 0; i < nodes_.size(); ++i) {
      Survey(nodes_[i], scopes_.paths[i]);
      outline_.origins.push_back(outline_.namer.ClaimModule(scopes_.paths[i]));
    }
    for (const auto& [path, name] : scopes_.classes) {
      outline_.classes[outline_.namer.ClaimModule(path)] = name;
    }
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if (const std::optional<LayerMatch> match = facts_.LayerAt(i)) {
        AddLayer(i, *match);
      }
    }
    for (const ir::Weight& weight : function_.body().weights) {
      if (!outline_.paths.contains(weight.entry)) {
        AddWeight(weight);
      }
    }
    return std::move(outline_);
  }

 private:
  void Survey(const ir::Node& node, std::string_view scope) {
    if (facts_.IsConstant(node)) {
      return;
    }
    for (std::string_view path = scope; !path.empty(); path = tree::ParentPath(path)) {
      ++node_counts_[path];
    }
    ir::ForEachArgument<ir::ValueId>(node, [&](ir::ValueId id) {
      if (entries_.contains(id)) {
        const auto [owner, added] = owners_.emplace(id, scope);
        owner->second = added ? owner->second : tree::CommonPath(owner->second, scope);
      }
    });
  }

  std::optional<Expression> ConstructorOf(const ir::Node& node, const LayerMatch& match) const {
    std::string name = match.family;
    if (!OnnxLayers().Find(name)) {
      const size_t rank = types_[Index(*FirstOperand(node))].rank;
      name += Format("{}d", match.dims > 0                     ? match.dims
                            : rank == 2 && name == "BatchNorm" ? 1
                                                               : rank - 2);
    }
    const std::optional<tree::Layer> layer = OnnxLayers().Find(name);
    if (!layer) {
      return std::nullopt;
    }
    Expression call = CallOf(AttributeOf(NameOf("nn"), name), {});
    for (const Parameter& parameter : layer->parameters()) {
      const auto given = match.arguments.find(parameter.name);
      call.items.push_back({Form::kKeyword,
                            0,
                            parameter.name,
                            {given != match.arguments.end() ? ParseExpression(given->second)
                                                            : *parameter.default_value}});
    }
    return call;
  }

  void AddLayer(size_t first, const LayerMatch& match) {
    const auto is_own = [&](const auto& tensor) {
      const auto entry = entries_.find(tensor.second);
      return entry != entries_.end() && facts_.Readers(tensor.second) == 1 &&
             buffers_.contains(entry->second) == tensor.first.starts_with("running_");
    };
    // Without a name of its own, a MatMul is in the module of the Add that has the bias.
    const std::string& scope = scopes_.paths[match.last];
    const size_t count = match.last != first && scopes_.paths[first] == scope ? 2 : 1;
    const bool fills_scope = !scope.empty() && node_counts_[scope] == count;
    const std::optional<Expression> constructor = ConstructorOf(nodes_[first], match);
    if (!constructor || !std::ranges::all_of(match.tensors, is_own) ||
        (match.tensors.empty() && !fills_scope)) {
      return;
    }
    const std::string path = fills_scope ? outline_.origins[match.last]
                                         : outline_.namer.ClaimChild(outline_.origins[match.last],
                                                                     Lowercase(match.family));
    outline_.origins[first] = outline_.origins[match.last] = path;
    outline_.layers[path] = {*constructor, match.is_transposed};
    for (const auto& [name, id] : match.tensors) {
      outline_.paths[entries_.at(id)] = outline_.namer.ClaimChild(path, name);
    }
  }

  void AddWeight(const ir::Weight& weight) {
    const ir::Entry& entry = state_.entries[weight.entry];
    const ir::Tensor& tensor = state_.tensors[entry.tensor];
    const std::string& owner = owners_[weight.value];
    const size_t readers = facts_.Readers(weight.value);
    // A scalar that one node adds or multiplies by may have been learned.
    const bool is_fixed = !IsFloat(tensor.dtype) || buffers_.contains(weight.entry) ||
                          (tensor.sizes.empty() && readers > 1);
    const bool has_own_name = tree::PathWithin(owner, entry.name).has_value();
    const bool is_generated =
        !has_own_name || (!node_counts_.empty() && tree::ParentPath(entry.name).empty());
    if (is_fixed && is_generated && readers > 0 && LiteralOf(state_, entry.tensor)) {
      outline_.literals.insert(weight.entry);
    }
    const bool stays = has_own_name || owner.empty() || outline_.literals.contains(weight.entry);
    outline_.paths[weight.entry] =
        outline_.namer.ClaimWeight(stays ? entry.name : tree::JoinPath(owner, "weight"));
  }

  const ir::State& state_;
  const ir::Function& function_;
  const std::vector<ir::Node>& nodes_;
  GraphFacts facts_;
  Scopes scopes_;
  std::vector<GuessedType> types_;
  std::unordered_set<ir::EntryId> buffers_;
  std::unordered_map<ir::ValueId, ir::EntryId> entries_;
  std::unordered_map<ir::ValueId, std::string> owners_;  // The scope of all a weight's readers.
  std::unordered_map<std::string_view, size_t> node_counts_;  // In each scope, at any depth.
  Outline outline_;
};

}  // namespace

bool HasOutline(const ir::Module& module) {
  const ir::Function& function = *module.main();
  const std::vector<ir::ValueId>& inputs = function.body().inputs;
  const std::unordered_set<ir::ValueId> given(inputs.begin(), inputs.end());
  return module.functions.size() == 1 && function.graphs.size() == 1 &&
         OpsetVersion(function, ir::kOnnxDomain) <= kNewestOpset &&
         std::ranges::none_of(function.body().weights,
                              [&](auto& weight) { return given.contains(weight.value); }) &&
         std::ranges::all_of(module.state.tensors, [](const ir::Tensor& tensor) {
           return !tensor.sparse && IsStoredAsItself(tensor.dtype);
         });
}

Outline OutlineOf(const ir::Module& module) {
  return Outliner(module).Run();
}

std::optional<Code> LiteralOf(const ir::State& state, ir::TensorId id) {
  const ir::Tensor& tensor = state.tensors[id];
  return tensor.sparse || tensor.requires_grad ? std::nullopt : TensorLiteral(ToArray(state, id));
}

}  // namespace gconv::readable::onnx
