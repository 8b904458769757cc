#include "converters/readable/onnx/layer_patterns.h"

#include <algorithm>
#include <array>

#include "base/embedded.h"
#include "base/ranges.h"
#include "base/text.h"
#include "converters/readable/syntax/literals.h"

namespace gconv::readable::onnx {

std::span<const EmbeddedFile> LayerFiles();

namespace {

constexpr std::array kWeightAndBias = {"weight", "bias"};
constexpr std::array kBatchNormTensors = {"weight", "bias", "running_mean", "running_var"};
// From here on, Gemm broadcasts and BatchNormalization is for inference unless it says otherwise.
constexpr int64_t kOldestLayerOpset = 9;

bool HasOnlyAttributes(const ir::Node& node, std::initializer_list<std::string_view> known) {
  return std::ranges::all_of(node.attributes,
                             [&](auto& each) { return std::ranges::count(known, each.name) > 0; });
}

// An attribute of another type gives `invalid`.
template <typename T>
T AttributeOr(const ir::Node& node, std::string_view name, const T& usual, const T& invalid) {
  const ir::Datum* given = FindAttribute(node, name);
  return given == nullptr ? usual : given->Is<T>() ? *given->As<T>() : invalid;
}

int64_t IntegerOr(const ir::Node& node, std::string_view name, int64_t usual) {
  return AttributeOr<int64_t>(node, name, usual, INT64_MIN);
}

Shape IntegersOr(const ir::Node& node, std::string_view name, const Shape& usual) {
  if (FindAttribute(node, name) == nullptr) {
    return usual;
  }
  const auto list = AttributeOr<ir::Collection>(node, name, {}, {});
  return MapTo<int64_t>(list.items, [](const ir::Datum& item) {
    return item.Is<int64_t>() ? *item.As<int64_t>() : -1;
  });
}

std::string SizesCode(std::span<const int64_t> sizes, bool may_repeat) {
  const auto texts = MapTo<std::string>(sizes, [](int64_t size) { return std::to_string(size); });
  const bool is_one =
      texts.size() == 1 || (may_repeat && std::ranges::count(texts, texts[0]) == std::ssize(texts));
  return is_one ? texts[0] : Format("({})", Join(texts, ", "));
}

}  // namespace

const tree::Layers& OnnxLayers() {
  static const tree::Layers layers(LayerFiles()[0].text);
  return layers;
}

GraphFacts::GraphFacts(const ir::Function& function, const ir::State& state)
    : function_(function),
      state_(state),
      tensors_(function.values.size()),
      readers_(function.values.size()),
      is_result_(function.values.size()) {
  const ir::Graph& body = function.body();
  for (const ir::Weight& weight : body.weights) {
    tensors_[Index(weight.value)] = state.entries[weight.entry].tensor;
  }
  for (const ir::Result& result : body.results) {
    ++readers_[Index(result.value)];
    is_result_[Index(result.value)] = true;
  }
  for (const ir::Node& node : body.nodes) {
    ir::ForEachUse(function, node, [&](ir::ValueId id) { ++readers_[Index(id)]; });
    if (IsConstant(node)) {
      tensors_[Index(*node.outputs[0])] = *node.attributes[0].value.As<ir::TensorId>();
    }
  }
}

bool GraphFacts::IsConstant(const ir::Node& node) const {
  return node.op == ir::OpName{std::string(ir::kOnnxDomain), "Constant"} && node.inputs.empty() &&
         node.attributes.size() == 1 && node.attributes[0].name == "value" &&
         node.attributes[0].value.Is<ir::TensorId>() && node.outputs.size() == 1 &&
         node.outputs[0] && !is_result_[Index(*node.outputs[0])];
}

const Shape* GraphFacts::ShapeAt(const ir::Node& node, size_t input) const {
  const auto* id = input < node.inputs.size() ? node.inputs[input].As<ir::ValueId>() : nullptr;
  const ir::Tensor* tensor =
      id != nullptr && TensorOf(*id) ? &state_.tensors[*TensorOf(*id)] : nullptr;
  const bool fits = tensor != nullptr && IsFloat(tensor->dtype) && BitWidth(tensor->dtype) >= 16 &&
                    ElementCount(tensor->sizes) > 0;
  return fits ? &tensor->sizes : nullptr;
}

bool GraphFacts::AddTensors(const ir::Node& node, std::span<const char* const> names,
                            LayerMatch& match) const {
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    if (i <= names.size() && ShapeAt(node, i) != nullptr) {
      match.tensors[names[i - 1]] = *node.inputs[i].As<ir::ValueId>();
    } else if (!node.inputs[i].Is<ir::None>()) {
      return false;
    }
  }
  match.arguments["bias"] = match.tensors.contains("bias") ? "True" : "False";
  return match.tensors.contains("weight");
}

bool GraphFacts::MatchConv(const ir::Node& node, LayerMatch& match) const {
  if (!AddTensors(node, kWeightAndBias, match) ||
      !HasOnlyAttributes(node,
                         {"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"}) ||
      AttributeOr<std::string>(node, "auto_pad", "NOTSET", "") != "NOTSET") {
    return false;
  }
  const Shape& weight = *ShapeAt(node, 1);
  const int64_t groups = IntegerOr(node, "group", 1);
  if (weight.size() < 3 || weight.size() > 5 || groups < 1 || weight[0] % groups != 0) {
    return false;
  }
  const size_t dims = match.dims = weight.size() - 2;
  const Shape kernel(weight.begin() + 2, weight.end());
  const Shape strides = IntegersOr(node, "strides", Shape(dims, 1));
  const Shape dilations = IntegersOr(node, "dilations", Shape(dims, 1));
  const Shape pads = IntegersOr(node, "pads", Shape(2 * dims, 0));
  if (strides.size() != dims || dilations.size() != dims || pads.size() != 2 * dims ||
      !std::ranges::equal(std::span(pads).first(dims), std::span(pads).last(dims)) ||
      IntegersOr(node, "kernel_shape", kernel) != kernel) {
    return false;
  }
  match.family = "Conv";
  match.arguments.insert({{"in_channels", std::to_string(weight[1] * groups)},
                          {"out_channels", std::to_string(weight[0])},
                          {"kernel_size", SizesCode(kernel, true)},
                          {"stride", SizesCode(strides, true)},
                          {"padding", SizesCode(std::span(pads).first(dims), true)},
                          {"dilation", SizesCode(dilations, true)},
                          {"groups", std::to_string(groups)}});
  return true;
}

bool GraphFacts::MatchLinear(const ir::Node& node, LayerMatch& match) const {
  if (!AddTensors(node, kWeightAndBias, match) || ShapeAt(node, 1)->size() != 2 ||
      !HasOnlyAttributes(node, {"alpha", "beta", "transA", "transB"}) ||
      AttributeOr(node, "alpha", 1.0, 0.0) != 1 || AttributeOr(node, "beta", 1.0, 0.0) != 1 ||
      IntegerOr(node, "transA", 0) != 0) {
    return false;
  }
  const Shape& weight = *ShapeAt(node, 1);
  match.is_transposed = IntegerOr(node, "transB", 0) == 0;
  const int64_t features = weight[match.is_transposed ? 1 : 0];
  match.family = "Linear";
  match.arguments.insert({{"in_features", std::to_string(weight[match.is_transposed ? 0 : 1])},
                          {"out_features", std::to_string(features)}});
  if (!match.tensors.contains("bias")) {
    AddBias(features, match);
    return true;
  }
  return *ShapeAt(node, 2) == Shape{features};
}

// Takes in an Add that follows.
void GraphFacts::AddBias(int64_t features, LayerMatch& match) const {
  const std::vector<ir::Node>& nodes = function_.body().nodes;
  const ir::ValueId product = *nodes[match.last].outputs[0];
  size_t next = match.last + 1;
  while (next < nodes.size() && IsConstant(nodes[next])) {
    ++next;
  }
  if (next == nodes.size() || Readers(product) != 1) {
    return;
  }
  const ir::Node& add = nodes[next];
  if (add.op != ir::OpName{std::string(ir::kOnnxDomain), "Add"} || add.inputs.size() != 2 ||
      !add.attributes.empty() || add.outputs.size() != 1 || !add.outputs[0]) {
    return;
  }
  const size_t side = add.inputs[0] == ir::Datum(product) ? 1 : 0;
  if (add.inputs[1 - side] == ir::Datum(product) && ShapeAt(add, side) != nullptr &&
      *ShapeAt(add, side) == Shape{features}) {
    match.tensors["bias"] = *add.inputs[side].As<ir::ValueId>();
    match.arguments["bias"] = "True";
    match.last = next;
  }
}

bool GraphFacts::MatchNorm(const ir::Node& node, LayerMatch& match) const {
  const std::string& name = node.op.name;
  const bool is_batch = name == "BatchNormalization";
  const auto epsilon = AttributeOr<double>(node, "epsilon", 1e-5F, -1);
  if (!AddTensors(node, is_batch ? std::span<const char* const>(kBatchNormTensors) : kWeightAndBias,
                  match) ||
      !(epsilon >= 0 && epsilon < 1) || IntegerOr(node, "stash_type", 1) != 1 ||
      IntegerOr(node, "training_mode", 0) != 0 || ShapeAt(node, 1)->empty() ||
      !HasOnlyAttributes(
          node, {"axis", "epsilon", "momentum", "num_groups", "stash_type", "training_mode"})) {
    return false;
  }
  const Shape& weight = *ShapeAt(node, 1);
  match.family = name.substr(0, name.size() - std::string_view("alization").size());
  match.arguments["eps"] = FloatLiteral(epsilon);
  if (name == "LayerNormalization" || name == "RMSNormalization") {
    match.arguments["normalized_shape"] = SizesCode(weight, false);
    return IntegerOr(node, "axis", -1) == -std::ssize(weight);
  }
  match.arguments["num_features"] = match.arguments["num_channels"] = SizesCode(weight, false);
  match.arguments["affine"] = "True";
  if (name == "GroupNormalization") {
    // Before opset 21, its scale is one for each group.
    const int64_t groups = IntegerOr(node, "num_groups", 0);
    match.arguments["num_groups"] = std::to_string(groups);
    return OpsetVersion(function_, ir::kOnnxDomain) >= 21 && groups > 0 && weight[0] % groups == 0;
  }
  return weight.size() == 1;
}

std::optional<LayerMatch> GraphFacts::LayerAt(size_t position) const {
  const ir::Node& node = function_.body().nodes[position];
  if (node.op.domain != ir::kOnnxDomain || !node.op.overload.empty() ||
      FirstOperand(node) == nullptr || TensorOf(*FirstOperand(node)) || node.outputs.size() != 1 ||
      !node.outputs[0] || OpsetVersion(function_, ir::kOnnxDomain) < kOldestLayerOpset) {
    return std::nullopt;
  }
  const std::string& name = node.op.name;
  LayerMatch match{.last = position};
  bool matches = false;
  if (name == "Relu" || name == "Sigmoid" || name == "Tanh") {
    match.family = name == "Relu" ? "ReLU" : name;
    matches = node.inputs.size() == 1 && node.attributes.empty();
  } else if (name == "Conv") {
    matches = MatchConv(node, match);
  } else if (name == "Gemm" || name == "MatMul") {
    matches = MatchLinear(node, match);
  } else if (name.ends_with("Normalization")) {
    matches = MatchNorm(node, match);
  }
  return matches ? std::optional(match) : std::nullopt;
}

}  // namespace gconv::readable::onnx
