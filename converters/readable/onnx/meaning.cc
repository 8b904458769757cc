#include "converters/readable/onnx/meaning.h"

#include <algorithm>
#include <unordered_map>

#include "base/elements.h"
#include "base/text.h"
#include "converters/readable/file/annotation.h"
#include "converters/readable/onnx/outline.h"
#include "ir/text.h"

namespace gconv::readable::onnx {
namespace {

class MeaningWriter {
 public:
  MeaningWriter(const ir::Module& module, const WeightsReader& weights)
      : state_(module.state),
        function_(*module.main()),
        facts_(function_, state_),
        names_(function_.values.size()) {
    for (const auto& [path, id] : weights.added()) {
      paths_[id] = path;
    }
  }

  std::vector<std::string> Run() && {
    const ir::Graph& body = function_.body();
    lines_.push_back(Format("{} graphs", function_.graphs.size()));
    for (const ir::ValueId input : body.inputs) {
      const ir::Value& value = function_.values[input];
      names_[Index(input)] =
          lines_.emplace_back(Format("input {}: {}", value.name, TypeText(value.type)));
    }
    for (size_t i = 0; i < body.nodes.size(); ++i) {
      if (facts_.IsConstant(body.nodes[i]) || AddNumber(body.nodes[i])) {
        continue;
      }
      const std::optional<LayerMatch> layer = facts_.LayerAt(i);
      lines_.push_back(layer ? LayerText(body.nodes[i], *layer) : NodeText(body.nodes[i]));
      i = layer ? layer->last : i;
      for (size_t k = 0; k < body.nodes[i].outputs.size(); ++k) {
        if (const std::optional<ir::ValueId> output = body.nodes[i].outputs[k]) {
          names_[Index(*output)] = Format("%{}.{}", lines_.size(), k);
        }
        lines_.back() += body.nodes[i].outputs[k] ? " output" : " none";
      }
    }
    for (const ir::Result& result : body.results) {
      lines_.push_back(Format("{}: {}", NameOf(result.value), TypeText(result.type)));
    }
    return std::move(lines_);
  }

 private:
  std::string NumberText(ir::TensorId id) const {
    return Format("number {}", static_cast<float>(ToVector<double>(ToArray(state_, id))[0]));
  }

  std::string TensorText(ir::TensorId id) const {
    const std::optional<Code> literal = LiteralOf(state_, id);
    if (literal && state_.tensors[id].dtype == DType::kFloat32 &&
        state_.tensors[id].sizes.empty()) {
      return NumberText(id);
    }
    return literal ? OneLine(*literal) : paths_.contains(id) ? paths_.at(id) : "an added tensor";
  }

  std::string NameOf(ir::ValueId id) const {
    return facts_.TensorOf(id) ? TensorText(*facts_.TensorOf(id)) : names_[Index(id)];
  }

  // A number in one of Python's operations is read as a double, and cast like the other operand.
  bool AddNumber(const ir::Node& node) {
    const std::optional<ir::TensorId> number =
        FirstOperand(node) != nullptr ? facts_.TensorOf(*FirstOperand(node)) : std::nullopt;
    if (node.op.name != "CastLike" || node.inputs.size() != 2 || node.outputs.size() != 1 ||
        !node.outputs[0] || !number || state_.tensors[*number].dtype != DType::kFloat64 ||
        !state_.tensors[*number].sizes.empty()) {
      return false;
    }
    names_[Index(*node.outputs[0])] = NumberText(*number);
    cast_like_[*node.outputs[0]] = node.inputs[1];
    return true;
  }

  std::string LayerText(const ir::Node& first, const LayerMatch& layer) const {
    std::string text =
        Format("{} {} {}", layer.family, layer.is_transposed, NameOf(*FirstOperand(first)));
    for (const auto& [name, code] : layer.arguments) {
      text += Format(" {}={}", name, code);
    }
    for (const auto& [name, id] : layer.tensors) {
      text += Format(" {}={}", name, NameOf(id));
    }
    return text;
  }

  std::string NodeText(const ir::Node& node) const {
    const ir::References references{[&](ir::ValueId id) { return NameOf(id); },
                                    [&](ir::TensorId id) { return TensorText(id); }};
    std::string text = ToString(node.op) + ToString(ir::MakeList(node.inputs), references);
    ir::ForEachArgument<ir::ValueId>(node, [&](ir::ValueId id) {
      const auto like = cast_like_.find(id);
      if (like != cast_like_.end() && std::ranges::count(node.inputs, like->second) == 0) {
        text += " like " + ToString(like->second, references);
      }
    });
    for (const ir::Attribute& attribute : node.attributes) {
      text += Format(" {}={}", Escape(attribute.name), ToString(attribute.value, references));
    }
    return text;
  }

  const ir::State& state_;
  const ir::Function& function_;
  GraphFacts facts_;
  std::unordered_map<ir::TensorId, std::string> paths_;
  std::unordered_map<ir::ValueId, ir::Datum> cast_like_;
  std::vector<std::string> names_;  // By value.
  std::vector<std::string> lines_;
};

}  // namespace

std::vector<std::string> MeaningOf(const ir::Module& module, const WeightsReader& weights) {
  return MeaningWriter(module, weights).Run();
}

}  // namespace gconv::readable::onnx
