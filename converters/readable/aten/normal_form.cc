#include "converters/readable/aten/normal_form.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "base/hash.h"
#include "base/ranges.h"
#include "base/text.h"
#include "converters/readable/aten/data.h"
#include "converters/readable/aten/operators.h"
#include "converters/readable/file/annotation.h"
#include "converters/readable/syntax/lexer.h"
#include "ir/pytorch.h"
#include "ir/text.h"

namespace gconv::readable::aten {
namespace {

constexpr auto kSynonyms = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"__and__", "bitwise_and"},
    {"__lshift__", "bitwise_left_shift"},
    {"__or__", "bitwise_or"},
    {"__rshift__", "bitwise_right_shift"},
    {"__xor__", "bitwise_xor"},
});

// They change a tensor's own layout or history, or ask about those.
constexpr auto kViewSeers = std::to_array<std::string_view>(
    {"as_strided_", "check_property", "detach_", "is_set_to", "requires_grad_", "resize_",
     "resize_as_", "set_", "squeeze_", "swapaxes_", "swapdims_", "t_", "transpose_", "unsqueeze_"});

// A list of a fixed length may be given as one item, and a float as an integer.
ir::Datum InUsualForm(ir::Datum argument, std::string_view type) {
  const size_t bracket = type.find('[');
  if (bracket != type.npos && argument.Is<int64_t>()) {
    argument = ir::MakeList({argument});
  }
  if (auto* list = std::get_if<ir::Collection>(&argument);
      list != nullptr && bracket != type.npos) {
    list->kind = ir::CollectionKind::kList;
    if (list->items.size() == 1 && IsDigit(type[bracket + 1])) {
      list->items.resize(type[bracket + 1] - '0', ir::Datum(list->items[0]));
    }
  } else if (type.starts_with("float") && argument.Is<int64_t>()) {
    return *AsReal(argument);
  }
  return argument;
}

bool GoesWithoutSaying(const ir::Node& node, const FormalParameter& formal,
                       const ir::Datum& argument) {
  if (formal.name.starts_with("cudnn_enable") ||
      (formal.name == "pin_memory" && argument == ir::Datum(false)) ||
      (formal.name == "layout" && argument == ir::Datum(ir::Symbol{"torch.strided"}))) {
    return true;
  }
  if (node.op.name == "contiguous" &&
      argument == ir::Datum(ir::Symbol{"torch.contiguous_format"})) {
    return true;
  }
  if (node.op.name == "slice" && argument == ir::Datum(formal.name == "end" ? INT64_MAX : 0) &&
      formal.name != "step") {
    return true;
  }
  return !formal.default_value.empty() &&
         argument == InUsualForm(ReadStoredData(formal.default_value, formal.name), formal.type);
}

// One line for each node that matters. A value is named for where it comes from.
class Listing {
 public:
  // `types` has those of the tensors, by their names here. The first listing fills it in.
  Listing(const ir::Function& function, const ir::State& state,
          std::unordered_map<std::string, const ir::Type*>& types)
      : function_(function), effects_(function), types_(types), names_(function.values.size()) {
    for (const ir::Weight& weight : function.body().weights) {
      Name(weight.value, Format("weight {}", Index(state.entries[weight.entry].tensor)));
    }
    AddGraph(function.body());
    for (const ir::ValueId input : function.body().inputs) {
      lines_.push_back({TypeText(function.values[input].type)});
    }
    lines_.push_back(
        {ToString(*function.signature, {[&](ir::ValueId id) { return NameOf(id); },
                                        [](auto id) { return Format("{}", Index(id)); }})});
  }

  struct Line {
    std::string text;
    std::string module_path;
  };

  const std::vector<Line>& lines() const { return lines_; }

 private:
  const std::string& NameOf(ir::ValueId id) const { return names_[Index(id)]; }

  void Name(ir::ValueId id, std::string name) {
    types_.emplace(name, &function_.values[id].type);
    names_[Index(id)] = std::move(name);
  }

  void AddGraph(const ir::Graph& graph) {
    lines_.push_back({Format("{} inputs", graph.inputs.size())});
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      Name(graph.inputs[i], Format("%{}.{}", lines_.size(), i));
    }
    AddNodes(graph);
    const auto results =
        MapTo<std::string>(graph.results, [&](auto& result) { return NameOf(result.value); });
    lines_.push_back({Join(results, ", ")});
  }

  void AddNodes(const ir::Graph& graph) {
    for (const ir::Node& node : graph.nodes) {
      const Effect effect = effects_.Of(node);
      if (effect == Effect::kOperator) {
        AddOperator(node);
      } else if (effect != Effect::kNone && !node.outputs.empty() && node.outputs[0]) {
        names_[Index(*node.outputs[0])] = NameOfResult(node, effect);
      }
    }
  }

  std::string TextOf(const ir::Node& node) const {
    return NormalText(node, [&](ir::ValueId id) { return NameOf(id); });
  }

  std::string NameOfResult(const ir::Node& node, Effect effect) const {
    if (effect == Effect::kIdentity) {
      return NameOf(*FirstOperand(node));
    }
    const auto type =
        effect == Effect::kSize ? types_.find(NameOf(*FirstOperand(node))) : types_.end();
    const ir::Dim size = type != types_.end() ? SizeRead(node, *type->second) : ir::Dim();
    if (const auto* formula = std::get_if<std::string>(&size)) {
      return Format("size {:x}", Hash(AsBytes(*formula)));
    }
    return Format("number {:x}", Hash(AsBytes(TextOf(node))));
  }

  void AddOperator(const ir::Node& node) {
    lines_.push_back({TextOf(node), node.module_path});
    const size_t line = lines_.size();
    const ir::Graph* block = IsWithBlock(node) ? &function_.graphs[BlockOf(node)] : nullptr;
    if (block != nullptr) {
      AddNodes(*block);
      lines_.push_back({"the end of the block", node.module_path});
    } else {
      ir::ForEachArgument<ir::GraphId>(node, [&](auto id) { AddGraph(function_.graphs[id]); });
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] && block != nullptr && i < block->results.size()) {
        names_[Index(*node.outputs[i])] = NameOf(block->results[i].value);
      } else if (node.outputs[i]) {
        Name(*node.outputs[i], Format("%{}.{}", line, i));
      }
    }
  }

  const ir::Function& function_;
  Effects effects_;
  std::unordered_map<std::string, const ir::Type*>& types_;
  std::vector<std::string> names_;  // By value.
  std::vector<Line> lines_;
};

}  // namespace

std::optional<ir::Node> WithKeywords(const ir::Node& node) {
  const Overload* overload = FindOverload(node.op);
  if (overload == nullptr) {
    return std::nullopt;
  }
  ir::Node normal{node.op};
  size_t found = 0;
  for (size_t i = 0; i < overload->formals.size(); ++i) {
    const FormalParameter& formal = overload->formals[i];
    if (const ir::Datum* given =
            FindArgument(node, formal.keyword_only ? SIZE_MAX : i, formal.name)) {
      ++found;
      ir::Datum argument = InUsualForm(*given, formal.type);
      if (!GoesWithoutSaying(node, formal, argument)) {
        normal.attributes.push_back({std::string(formal.name), std::move(argument)});
      }
    }
  }
  return found == node.inputs.size() + node.attributes.size() ? std::optional(normal)
                                                              : std::nullopt;
}

std::string NormalText(const ir::Node& node, const std::function<std::string(ir::ValueId)>& name) {
  ir::Node normal = node;
  if (std::optional<ir::Node> named = WithKeywords(node)) {
    // The keywords tell the overloads apart.
    normal = *std::move(named);
    normal.op.overload.clear();
    for (const auto& [synonym, usual] : kSynonyms) {
      normal.op.name = normal.op.name == synonym ? usual : normal.op.name;
    }
    if (const ir::Datum* rate = FindAttribute(normal, "p");
        rate != nullptr && AsReal(*rate) == 0.0) {
      std::erase_if(normal.attributes,
                    [](const ir::Attribute& each) { return each.name == "train"; });
    }
    std::ranges::sort(normal.attributes, {}, &ir::Attribute::name);
  }
  const ir::References references{name, [](auto id) { return Format("tensor {}", Index(id)); }};
  std::string text = ToString(normal.op) + ToString(ir::MakeList(normal.inputs), references);
  for (const ir::Attribute& attribute : normal.attributes) {
    text += Format(" {}={}", Escape(attribute.name), ToString(attribute.value, references));
  }
  return text;
}

Effects::Effects(const ir::Function& function) {
  for (const ir::Graph& graph : function.graphs) {
    sees_views_ = sees_views_ || std::ranges::any_of(graph.nodes, [](const ir::Node& node) {
                    return std::ranges::count(kViewSeers, node.op.name) > 0 ||
                           node.op.domain == ir::kFunctorchDomain;
                  });
  }
}

Effect Effects::Of(const ir::Node& node) const {
  if (node.op.domain == ir::kPythonDomain && node.outputs.size() <= 1) {
    return CalleeCode(node.op).starts_with(kRefusedOperator) ? Effect::kOperator
                                                             : Effect::kArithmetic;
  }
  if (node.op.domain != ir::kAtenDomain || FirstOperand(node) == nullptr) {
    return Effect::kOperator;
  }
  const std::string& name = node.op.name;
  if (name == "_assert_tensor_metadata") {
    return Effect::kNone;
  }
  const bool may_be_free =
      !sees_views_ && (name == "alias" || name == "slice" || name == "sym_size");
  const std::optional<ir::Node> normal = may_be_free ? WithKeywords(node) : std::nullopt;
  if (!normal) {
    return Effect::kOperator;
  }
  const ir::Datum* axis = FindAttribute(*normal, "dim");
  if (name == "sym_size") {
    return axis != nullptr && axis->Is<int64_t>() ? Effect::kSize : Effect::kOperator;
  }
  return normal->attributes.size() == (axis != nullptr ? 2 : 1) ? Effect::kIdentity
                                                                : Effect::kOperator;
}

ir::Dim SizeRead(const ir::Node& node, const ir::Type& type) {
  const int64_t axis = *FindArgument(node, 1, "dim")->As<int64_t>();
  const int64_t rank = type.shape ? std::ssize(*type.shape) : 0;
  return axis >= -rank && axis < rank ? (*type.shape)[axis < 0 ? axis + rank : axis] : ir::Dim();
}

std::optional<std::vector<std::string>> FirstDifference(const ir::Function& typed,
                                                        const ir::State& typed_state,
                                                        const ir::Function& other,
                                                        const ir::State& other_state) {
  std::unordered_map<std::string, const ir::Type*> types;
  const Listing first(typed, typed_state, types);
  const Listing second(other, other_state, types);
  const auto [a, b] = std::ranges::mismatch(first.lines(), second.lines(), {}, &Listing::Line::text,
                                            &Listing::Line::text);
  if (a == first.lines().end() && b == second.lines().end()) {
    return std::nullopt;
  }
  return std::vector{a == first.lines().end() ? "" : a->module_path,
                     b == second.lines().end() ? "" : b->module_path};
}

}  // namespace gconv::readable::aten
