#include "converters/readable/aten/standard_layers.h"

#include <algorithm>
#include <map>

#include "base/embedded.h"
#include "base/ranges.h"
#include "converters/readable/aten/data.h"
#include "converters/readable/aten/normal_form.h"
#include "converters/readable/syntax/parser.h"
#include "converters/readable/syntax/unparser.h"

namespace gconv::readable::aten {

std::span<const EmbeddedFile> LayerFiles();

namespace {

using LayerArguments = std::map<std::string, ir::Datum, std::less<>>;

const tree::OwnTensor* TensorCalled(const tree::Module& module, std::string_view name) {
  const auto found = std::ranges::find(module.tensors, name, &tree::OwnTensor::name);
  return found == module.tensors.end() ? nullptr : &*found;
}

std::optional<Expression> LayerCall(const std::string& name, LayerArguments arguments,
                                    const tree::Module& module) {
  const std::optional<tree::Layer> layer = StandardLayers().Find(name);
  if (!layer) {
    return std::nullopt;
  }
  arguments["bias"] =
      TensorCalled(module, "bias") != nullptr || TensorCalled(module, "weight") == nullptr;
  Expression call = CallOf(AttributeOf(NameOf("nn"), name), {});
  for (const Parameter& parameter : layer->parameters()) {
    const auto given = arguments.find(parameter.name);
    if (given == arguments.end() && !parameter.default_value) {
      return std::nullopt;
    }
    const Expression value =
        given == arguments.end()
            ? *parameter.default_value
            : ParseExpression(OneLine(DataCode(ShortestForm(parameter.name, given->second))));
    call.items.push_back({Form::kKeyword, 0, parameter.name, {value}});
  }
  return call;
}

void AddSizesOfWeight(const Shape& weight, bool is_transposed, LayerArguments& arguments) {
  const auto groups = arguments.find("groups");
  const int64_t* count = groups != arguments.end() ? groups->second.As<int64_t>() : nullptr;
  for (const char* name : {"out_features", "num_features", "num_channels", "num_embeddings",
                           "num_parameters", is_transposed ? "in_channels" : "out_channels"}) {
    arguments[name] = weight[0];
  }
  if (weight.size() > 1 && (count == nullptr || (*count > 0 && *count <= weight[0]))) {
    arguments["in_features"] = arguments["embedding_dim"] = weight[1];
    arguments[is_transposed ? "out_channels" : "in_channels"] =
        weight[1] * (count != nullptr ? *count : 1);
    arguments["kernel_size"] = MakeTuple({weight.begin() + 2, weight.end()});
  }
}

}  // namespace

const tree::Layers& StandardLayers() {
  static const tree::Layers layers(LayerFiles()[0].text);
  return layers;
}

std::string StandardName(const ir::Submodule& submodule) {
  const std::string& name = submodule.type_name;
  return name.starts_with("torch.nn.") ? name.substr(name.rfind('.') + 1) : "";
}

const ir::Datum* AttributeIn(const ir::Submodule& submodule, std::string_view name) {
  const auto* attributes = submodule.attributes.As<ir::Collection>();
  if (attributes == nullptr) {
    return nullptr;
  }
  const auto found = std::ranges::find(attributes->keys, ir::Datum(std::string(name)));
  return found == attributes->keys.end() ? nullptr
                                         : &attributes->items[found - attributes->keys.begin()];
}

bool WasRead(const ir::Submodule& submodule, std::string_view name) {
  const ir::Datum* reads = AttributeIn(submodule, "_gconv_reads");
  return reads == nullptr || !reads->Is<ir::Collection>() ||
         std::ranges::count(reads->As<ir::Collection>()->items, ir::Datum(std::string(name))) > 0;
}

ir::Datum ShortestForm(std::string_view parameter, const ir::Datum& argument) {
  const auto* list = argument.As<ir::Collection>();
  if (list == nullptr || list->kind > ir::CollectionKind::kTuple || list->items.empty()) {
    return argument;
  }
  const bool repeats = std::ranges::count(list->items, list->items[0]) == std::ssize(list->items);
  return repeats && (list->items.size() == 1 || parameter != "normalized_shape")
             ? list->items[0]
             : MakeTuple(list->items);
}

std::optional<Expression> StoredConstructor(const ir::Submodule& submodule,
                                            const tree::Module& module) {
  const std::optional<tree::Layer> layer = StandardLayers().Find(StandardName(submodule));
  LayerArguments arguments;
  for (const Parameter& parameter : layer ? layer->parameters() : std::span<const Parameter>()) {
    if (const ir::Datum* stored = AttributeIn(submodule, parameter.name)) {
      arguments[parameter.name] = *stored;
    }
  }
  return LayerCall(StandardName(submodule), std::move(arguments), module);
}

std::optional<Expression> GuessedConstructor(const ir::Function& function, const ir::Node& node,
                                             const tree::Module& module) {
  const std::optional<ir::Node> normal = WithKeywords(node);
  if (!normal || FirstOperand(node) == nullptr) {
    return std::nullopt;
  }
  const tree::OwnTensor* weight = TensorCalled(module, "weight");
  LayerArguments arguments = {{"inplace", node.op.name.ends_with('_')},
                              {"affine", weight != nullptr},
                              {"elementwise_affine", weight != nullptr}};
  for (const ir::Attribute& attribute : normal->attributes) {
    bool is_constant = true;
    ir::ForEachLeaf<ir::ValueId>(attribute.value, [&](auto) { is_constant = false; });
    if (is_constant) {
      arguments[attribute.name] = attribute.value;
    }
  }
  if (weight != nullptr && !weight->shape.empty()) {
    AddSizesOfWeight(weight->shape, node.op.name.starts_with("conv_transpose"), arguments);
  }
  const auto& shape = function.values[*FirstOperand(node)].type.shape;
  const std::string dims = Format("{}d", std::max<size_t>(shape ? shape->size() : 0, 3) - 2);
  const bool lacks_dims = node.op.name == "batch_norm" || node.op.name == "instance_norm";
  return LayerCall(StandardLayers().NameLike(node.op.name + (lacks_dims ? dims : "")),
                   std::move(arguments), module);
}

}  // namespace gconv::readable::aten
