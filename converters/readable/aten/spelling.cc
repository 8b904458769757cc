#include "converters/readable/aten/spelling.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/ranges.h"
#include "base/text.h"
#include "converters/readable/aten/data.h"
#include "converters/readable/aten/interpreter.h"
#include "converters/readable/aten/operators.h"
#include "converters/readable/syntax/names.h"
#include "converters/readable/syntax/parser.h"
#include "converters/readable/syntax/source_error.h"
#include "converters/readable/syntax/unparser.h"
#include "ir/pytorch.h"

namespace gconv::readable::aten {
namespace {

// A wrapper's name for a parameter, and then a schema's.
constexpr auto kWrapperAliases = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"input", "self"}, {"input", "indices"}, {"training", "train"}});

constexpr auto kConversions =
    std::to_array<std::string_view>({"bfloat16", "bool", "double", "float", "half", "int", "long"});

std::string NameOfOperand(ir::ValueId id) {
  return OperandName(Index(id));
}

std::string OperandText(const ir::Datum& datum) {
  return OneLine(DataCode(datum, [](const ir::Datum& part) {
    const auto* id = part.As<ir::ValueId>();
    return id != nullptr ? std::optional(Code{NameOfOperand(*id)}) : std::nullopt;
  }));
}

// The ways to write one call, best first. Not all of them need mean it.
class Proposals {
 public:
  // `node` is WithKeywords.
  explicit Proposals(const ir::Node& node)
      : node_(node), name_(node.op.name), formals_(FindOverload(node.op)->formals) {}

  std::vector<std::string> Run() && {
    if (node_.attributes.empty()) {
      return {};
    }
    AddOperators();
    AddSubscripts();
    AddSpecialCases();
    const std::string plain = name_.substr(0, name_.size() - (name_.ends_with('_') ? 1 : 0));
    const Definition* layer = FindWrapper("layer_" + plain);
    const bool is_method = formals_[0].name == "self" &&
                           (IsExposed(name_, CallStyle::kMethod) || FindWrapper("method_" + name_));
    if (layer != nullptr && (!is_method || layer->parameters.back().name == "inplace")) {
      AddLayer(*layer, plain);
    }
    for (const bool spreads : {true, false}) {
      if (is_method) {
        texts_.push_back(Format("({}).{}({})", Argument("self"), name_, Arguments(1, spreads)));
      }
    }
    for (const auto& [style, prefix] :
         {std::pair(CallStyle::kLayer, "F"), {CallStyle::kFunction, "torch"}}) {
      if (IsExposed(name_, style)) {
        texts_.push_back(Format("{}.{}({})", prefix, name_, Arguments(0, false)));
      }
    }
    return std::move(texts_);
  }

 private:
  // Empty if it is left out. A list of a fixed length whose items are equal is written as one.
  std::string Argument(std::string_view name) const {
    const ir::Datum* given = FindAttribute(node_, name);
    const auto* list = given != nullptr ? given->As<ir::Collection>() : nullptr;
    if (list != nullptr && !list->items.empty() && list->items[0].Is<int64_t>() &&
        std::ranges::count(list->items, list->items[0]) == std::ssize(list->items) &&
        std::ranges::find(formals_, name, &FormalParameter::name)
            ->type.starts_with(Format("int[{}]", list->items.size()))) {
      return OperandText(list->items[0]);
    }
    return given != nullptr ? OperandText(*given) : "";
  }

  // With `spreads`, the items of a list of sizes are arguments of their own.
  std::string Arguments(size_t first, bool spreads) const {
    std::vector<std::string> parts;
    bool is_positional = true;
    for (size_t i = first; i < formals_.size(); ++i) {
      const FormalParameter& formal = formals_[i];
      const std::string text = Argument(formal.name);
      const bool is_plain = !formal.has_default || formal.type.starts_with("Tensor") ||
                            (i <= 2 && formal.name.ends_with("dim") && formal.type != "bool");
      is_positional = is_positional && !text.empty() && !formal.keyword_only && is_plain;
      if (is_positional && spreads && i == 1 && formal.type == "int[]" && text != "[]") {
        parts.push_back(text.substr(1, text.size() - 2));
      } else if (!text.empty()) {
        parts.push_back(is_positional ? text : Format("{}={}", formal.name, text));
      }
    }
    return Join(parts, ", ");
  }

  void AddOperators() {
    const std::string first = OperandText(node_.attributes[0].value);
    const std::string last = OperandText(node_.attributes.back().value);
    for (const Infix& infix : Infixes()) {
      const std::string special = Format("__{}__", CleanName(infix.on_numbers, ""));
      if (infix.operands != node_.attributes.size()) {
        continue;
      }
      if (name_ == infix.on_tensors || name_ == special) {
        texts_.push_back(infix.operands == 1 ? Format("{}({})", infix.symbol, first)
                                             : Format("({}) {} ({})", first, infix.symbol, last));
      } else if (name_ == "rsub" && infix.mirrored == name_) {
        texts_.push_back(Format("({}) - ({})", last, first));
      }
    }
  }

  void AddSubscripts() {
    const ir::Datum* dim = FindAttribute(node_, "dim");
    const int64_t axis = dim == nullptr ? 0 : dim->Is<int64_t>() ? *dim->As<int64_t>() : kMaxRank;
    if (name_ == "index") {
      const std::string indices = Argument("indices");
      texts_.push_back(Argument("self") + indices);
    }
    if ((name_ != "slice" && name_ != "select") || axis >= kMaxRank || axis < -kMaxRank) {
      return;
    }
    const std::string step = Argument("step").empty() ? "" : ":" + Argument("step");
    std::vector<std::string> parts(axis < 0 ? 1 - axis : axis + 1, ":");
    parts[0] = axis < 0 ? "..." : ":";
    parts[axis < 0 ? 1 : axis] = name_ == "select"
                                     ? Argument("index")
                                     : Format("{}:{}{}", Argument("start"), Argument("end"), step);
    texts_.push_back(Format("{}[{}]", Argument("self"), Join(parts, ", ")));
  }

  void AddSpecialCases() {
    const std::string self = Argument("self");
    if (name_ == "to" && node_.attributes.size() == 2) {
      for (const std::string_view method : kConversions) {
        texts_.push_back(Format("{}.{}()", self, method));
      }
    } else if (name_ == "sym_size") {
      texts_.push_back(Format("{}.shape[{}]", self, Argument("dim")));
    } else if (name_ == "sym_numel") {
      texts_.push_back(self + ".numel()");
    } else if (name_ == "numpy_T" || name_ == "mT") {
      texts_.push_back(self + (name_ == "mT" ? ".mT" : ".T"));
    } else if (const std::string tensors = Argument("tensors"); name_ == "einsum") {
      texts_.push_back(Format("torch.einsum({}, {})", Argument("equation"),
                              tensors.substr(1, tensors.size() - 2)));
    }
  }

  void AddLayer(const Definition& wrapper, const std::string& name) {
    std::vector<std::string> parts;
    bool is_positional = true;
    for (const Parameter& parameter : wrapper.parameters) {
      std::string text =
          parameter.name == "inplace" && name != name_ ? "True" : Argument(parameter.name);
      for (const auto& [alias, formal] : kWrapperAliases) {
        text = text.empty() && parameter.name == alias ? Argument(formal) : text;
      }
      text = parameter.default_value && text == TextOf(*parameter.default_value) ? "" : text;
      is_positional =
          is_positional && !text.empty() && (!parameter.default_value || text[0] == 'v');
      if (!text.empty()) {
        parts.push_back(is_positional ? text : Format("{}={}", parameter.name, text));
      }
    }
    texts_.push_back(Format("F.{}({})", name, Join(parts, ", ")));
  }

  const ir::Node& node_;
  const std::string& name_;
  const std::vector<FormalParameter>& formals_;
  std::vector<std::string> texts_;
};

// Whether the code is read as just this node, whose operands are numbered from 0.
bool Means(const Expression& code, const ir::Node& node, const std::vector<bool>& are_numbers,
           const Effects& effects) {
  Definition forward{.parameters = {{"self"}}, .result = NameOf("None")};
  for (const bool is_number : are_numbers) {
    forward.parameters.push_back(
        {OperandName(forward.parameters.size() - 1), 0, StringOf(is_number ? "int" : "unknown")});
  }
  forward.body.push_back(AssignmentOf(NameOf("result"), code));

  ir::State state;
  ir::Function function;
  IrBuilder builder(state, function);
  const safetensors::Contents nothing;
  WeightsReader weights(nothing);
  MemoryBudget budget(0);
  Interpreter(builder, weights, budget, {}).Run({}, forward);

  // A subscript starts by slicing whole axes.
  std::vector<ir::Node>& nodes = function.body().nodes;
  const bool is_sole =
      !nodes.empty() && std::all_of(nodes.begin(), nodes.end() - 1, [&](auto& each) {
        return effects.Of(each) == Effect::kIdentity;
      });
  const auto name = [&](ir::ValueId id) {
    return NameOfOperand(Index(id) < are_numbers.size() ? id : *FirstOperand(nodes[0]));
  };
  return is_sole && NormalText(nodes.back(), name) == NormalText(node, NameOfOperand);
}

std::optional<Expression> FindSpelling(const ir::Node& node, const std::vector<bool>& are_numbers,
                                       const Effects& effects) {
  for (const std::string& text : Proposals(node).Run()) {
    try {
      Expression code = ParseExpression(text);
      if (Means(code, node, are_numbers, effects)) {
        return code;
      }
    } catch (const SourceError&) {
      continue;
    }
  }
  return std::nullopt;
}

void PutOperands(Expression& code, std::span<const Expression> operands) {
  code.offset = 0;
  if (code.form == Form::kName && code.text.starts_with('v') && IsIndex(code.text.substr(1))) {
    code = operands[std::stoul(code.text.substr(1))];
    return;
  }
  for (Expression& item : code.items) {
    PutOperands(item, operands);
  }
}

}  // namespace

std::optional<Expression> Speller::Spell(const ir::Node& node,
                                         const std::function<Expression(ir::ValueId)>& operand) {
  std::optional<ir::Node> normal = WithKeywords(node);
  if (!normal || CalleeCode(node.op).starts_with(kRefusedOperator)) {
    return std::nullopt;
  }
  std::vector<Expression> operands;
  std::vector<bool> are_numbers;
  std::string kinds;
  ir::ForEachArgument<ir::ValueId>(*normal, [&](ir::ValueId& id) {
    operands.push_back(operand(id));
    are_numbers.push_back(ir::IsNumber(function_.values[id].type));
    kinds += are_numbers.back() ? 'n' : 't';
    id = static_cast<ir::ValueId>(operands.size() - 1);
  });
  const auto [known, added] = known_.try_emplace(
      Format("{} {} {}", kinds, node.op.overload, NormalText(*normal, NameOfOperand)));
  if (added) {
    known->second = FindSpelling(*normal, are_numbers, effects_);
  }
  std::optional<Expression> code = known->second;
  if (code) {
    PutOperands(*code, operands);
  }
  return code;
}

Expression ParseWithOperands(std::string_view text, std::span<const Expression> operands) {
  Expression code = ParseExpression(text);
  PutOperands(code, operands);
  return code;
}

std::string OperandName(size_t position) {
  return Format("v{}", position);
}

}  // namespace gconv::readable::aten
