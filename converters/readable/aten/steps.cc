#include "converters/readable/aten/steps.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/ranges.h"
#include "converters/readable/aten/call_table.h"
#include "converters/readable/aten/declaration.h"
#include "converters/readable/aten/exact_call.h"
#include "converters/readable/aten/normal_form.h"
#include "converters/readable/aten/operators.h"
#include "converters/readable/aten/size_sources.h"
#include "converters/readable/aten/spelling.h"
#include "converters/readable/syntax/names.h"
#include "converters/readable/syntax/parser.h"
#include "converters/readable/syntax/unparser.h"
#include "ir/pytorch.h"

namespace gconv::readable::aten {
namespace {

// Longer arithmetic on sizes gets a variable, since each use repeats what is written in place.
constexpr size_t kMostTermsInPlace = 8;

Expression VariableFor(ir::ValueId id) {
  return tree::VariableOf(Index(id));
}

class StepWriter {
 public:
  StepWriter(const ir::Function& function, tree::ModuleTree& modules, tree::Variant& variant)
      : function_(function),
        modules_(modules),
        variant_(variant),
        effects_(function),
        speller_(function),
        starts_(CallStarts(function)),
        same_as_(function.values.size()),
        in_place_(function.values.size()),
        is_read_(function.values.size()) {}

  void Run(const ir::State& state, std::span<const std::string> inputs,
           SubstituteWriter& substitutes) {
    DescribeVariables(state, inputs);
    variant_.steps = StepsOf(function_.body());
    sources_.Enter("", {});
    std::vector<Expression> operands;
    const CustomPrinter custom = [&](const ir::Datum& datum) -> std::optional<Code> {
      if (const auto* id = datum.As<ir::ValueId>()) {
        return Code{AddOperand(*id, operands)};
      }
      const auto* collection = datum.As<ir::Collection>();
      return collection != nullptr ? substitutes.Construct(*collection, custom) : std::nullopt;
    };
    const std::string text = OneLine(DataCode(function_.signature->result, custom));
    variant_.result = ParseWithOperands(text, operands);
  }

 private:
  struct InPlace {
    const ir::Node* node = nullptr;
    size_t terms = 1;
  };

  void DescribeVariables(const ir::State& state, std::span<const std::string> inputs) {
    for (const ir::Value& value : function_.values) {
      const ir::Type& type = value.type;
      variant_.variables.push_back(
          {value.name,
           type.shape ? Format("{} {}", DTypeName(type.dtype), type.shape->size()) : ""});
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      const ir::ValueId id = function_.body().inputs[i];
      variant_.variables[Index(id)].name = inputs[i];
      variant_.variables[Index(id)].is_input = true;
      sources_.Offer(id, function_.values[id].type);
    }
    std::unordered_map<ir::TensorId, std::vector<std::string>> paths;
    for (const ir::Entry& entry : state.entries) {
      paths[entry.tensor].push_back(entry.name);
    }
    for (const ir::Weight& weight : function_.body().weights) {
      variant_.variables[Index(weight.value)].paths = paths[state.entries[weight.entry].tensor];
    }
    for (const ir::Graph& graph : function_.graphs) {
      for (const ir::Node& node : graph.nodes) {
        ir::ForEachArgument<ir::ValueId>(node, [&](ir::ValueId id) { is_read_[Index(id)] = true; });
      }
      for (const ir::Result& result : graph.results) {
        is_read_[Index(result.value)] = true;
      }
    }
  }

  ir::ValueId Original(ir::ValueId id) const { return same_as_[Index(id)].value_or(id); }

  Expression CodeOf(ir::ValueId id) {
    const ir::Node* node = in_place_[Index(Original(id))].node;
    if (node == nullptr) {
      return VariableFor(Original(id));
    }
    if (effects_.Of(*node) == Effect::kArithmetic) {
      std::vector<tree::Step> none;
      return ExactCode(*node, none).first;
    }
    const ir::ValueId tensor = Original(*FirstOperand(*node));
    const auto [source, axis] =
        sources_.Find(SizeRead(*node, function_.values[tensor].type))
            .value_or(std::pair(tensor, *FindArgument(*node, 1, "dim")->As<int64_t>()));
    return {Form::kSubscript, 0, "", {AttributeOf(VariableFor(source), "shape"), NumberOf(axis)}};
  }

  std::string AddOperand(ir::ValueId id, std::vector<Expression>& operands) {
    operands.push_back(CodeOf(id));
    return OperandName(operands.size() - 1);
  }

  // Also returns whether its results are unpacked.
  std::pair<Expression, bool> ExactCode(const ir::Node& node, std::vector<tree::Step>& steps) {
    std::vector<Expression> operands;
    const auto value = [&](ir::ValueId id) { return AddOperand(id, operands); };
    const auto region = [&](ir::GraphId id, const std::string& hint, bool bare) {
      operands.push_back(AddFunction(function_.graphs[id], hint, bare, node.module_path, steps));
      return Code{OperandName(operands.size() - 1)};
    };
    const CallCode call = ExactCall(function_, node, value, region);
    return {ParseWithOperands(OneLine(call.code), operands), call.unpacks};
  }

  static std::vector<Statement> StatementsOf(std::vector<tree::Step> steps) {
    return MapTo<Statement>(steps, [](tree::Step& step) {
      step.statement.block = StatementsOf(std::move(step.block));
      return std::move(step.statement);
    });
  }

  // Returns the variable that holds the nested function.
  Expression AddFunction(const ir::Graph& graph, const std::string& hint, bool bare,
                         const std::string& origin, std::vector<tree::Step>& steps) {
    const Expression name = tree::VariableOf(variant_.variables.size());
    variant_.variables.push_back({hint});
    Definition nested{name.text};
    for (const ir::ValueId input : graph.inputs) {
      const std::string annotation = AnnotationOf(function_.values[input].type);
      nested.parameters.push_back({VariableFor(input).text});
      if (!annotation.empty()) {
        nested.parameters.back().annotation = ParseExpression(annotation);
      }
    }
    ++regions_;
    nested.body = StatementsOf(StepsOf(graph));
    Expression results{Form::kTuple, 0, "", MapTo<Expression>(graph.results, [&](auto& result) {
                         return CodeOf(result.value);
                       })};
    --regions_;
    nested.body.push_back(
        AssignmentOf(NameOf(std::string(kReturned)),
                     bare && results.items.size() == 1 ? results.items[0] : results));
    AddStep({.kind = Statement::Kind::kDefinition, .target = name, .definition = {nested}}, origin,
            steps);
    return name;
  }

  void AddStep(Statement statement, std::string_view origin, std::vector<tree::Step>& steps) {
    statement.origin = origin;
    steps.push_back({std::move(statement)});
    if (regions_ == 0) {
      steps.back().starts = std::exchange(pending_starts_, {});
    }
  }

  std::vector<tree::Step> StepsOf(const ir::Graph& graph) {
    std::vector<tree::Step> steps;
    for (const ir::Node& node : graph.nodes) {
      if (const auto found = starts_.find(&node); found != starts_.end()) {
        for (tree::CallStart& start : found->second) {
          for (tree::Argument& argument : start.arguments) {
            argument.variable = Index(Original(static_cast<ir::ValueId>(argument.variable)));
          }
          pending_starts_.push_back(std::move(start));
        }
      }
      if (IsWithBlock(node)) {
        AddBlock(node, steps);
      } else if (NeedsStep(node)) {
        AddOperator(node, steps);
      }
    }
    return steps;
  }

  void AddBlock(const ir::Node& mode, std::vector<tree::Step>& steps) {
    const ir::Graph& body = function_.graphs[BlockOf(mode)];
    steps.push_back({{.kind = Statement::Kind::kWith,
                      .value = ParseWithOperands(OneLine(ContextCode(mode)), {}),
                      .origin = mode.module_path},
                     StepsOf(body)});
    for (size_t i = 0; i < std::min(mode.outputs.size(), body.results.size()); ++i) {
      if (mode.outputs[i]) {
        same_as_[Index(*mode.outputs[i])] = Original(body.results[i].value);
      }
    }
  }

  // If not, this notes what to write wherever its result is read.
  bool NeedsStep(const ir::Node& node) {
    const Effect effect = effects_.Of(node);
    if (effect == Effect::kOperator || effect == Effect::kNone || node.outputs.empty() ||
        !node.outputs[0]) {
      return effect == Effect::kOperator;
    }
    const size_t output = Index(*node.outputs[0]);
    if (effect == Effect::kIdentity) {
      // An alias is all that shows the call of a module which returns its argument.
      same_as_[output] =
          node.op.name == "alias" ? std::nullopt : std::optional(Original(*FirstOperand(node)));
      return !same_as_[output];
    }
    size_t terms = 1;
    ir::ForEachArgument<ir::ValueId>(
        node, [&](auto id) { terms += in_place_[Index(Original(id))].terms; });
    in_place_[output] = terms <= kMostTermsInPlace ? InPlace{&node, terms} : InPlace();
    return terms > kMostTermsInPlace;
  }

  void AddOperator(const ir::Node& node, std::vector<tree::Step>& steps) {
    // A layer is not given the checks of its results.
    const bool checks_layer = IsCheck(node.op.name) && node.outputs.empty() &&
                              modules_.At(node.module_path).kind == tree::Module::Kind::kLayer;
    const std::string_view origin =
        checks_layer ? tree::ParentPath(node.module_path) : node.module_path;
    modules_.At(origin);
    if (regions_ == 0) {
      sources_.Enter(origin, pending_starts_);
      ir::ForEachArgument<ir::ValueId>(node, [&](ir::ValueId id) {
        if (variant_.variables[Index(Original(id))].paths.empty()) {
          sources_.Offer(Original(id), function_.values[id].type);
        }
      });
    }
    const Returns returns = ReturnsOf(node.op);
    bool unpacks = returns == Returns::kList || returns == Returns::kTuple;
    std::optional<Expression> value =
        effects_.Of(node) == Effect::kIdentity
            ? CodeOf(*FirstOperand(node))
            : speller_.Spell(node, [&](ir::ValueId id) { return CodeOf(id); });
    if (!value) {
      std::tie(value, unpacks) = ExactCode(node, steps);
    }
    const bool is_call = value->form == Form::kCall;
    AddStep({.target = TargetOf(node, unpacks, is_call), .value = std::move(value)}, origin, steps);
  }

  std::optional<Expression> TargetOf(const ir::Node& node, bool unpacks, bool is_call) {
    Expression targets{Form::kTuple};
    const Overload* overload = FindOverload(node.op);
    const std::string name = CleanName(node.op.name, "value");
    bool is_read = false;
    for (const std::optional<ir::ValueId> output : node.outputs) {
      const size_t position = targets.items.size();
      targets.items.push_back(output ? VariableFor(*output) : NameOf("_"));
      if (output) {
        const bool has_field = overload != nullptr && position < overload->fields.size() &&
                               !overload->fields[position].empty();
        variant_.variables[Index(*output)].hint =
            has_field ? overload->fields[position] : std::string_view(name);
        sources_.Define(*output);
        is_read = is_read || is_read_[Index(*output)];
      }
    }
    if (node.outputs.empty() || (!is_read && is_call && !unpacks)) {
      return is_call ? std::nullopt : std::optional(NameOf("_"));
    }
    return unpacks || targets.items.size() > 1 ? targets : targets.items[0];
  }

  const ir::Function& function_;
  tree::ModuleTree& modules_;
  tree::Variant& variant_;
  Effects effects_;
  Speller speller_;
  SizeSources sources_;
  std::unordered_map<const ir::Node*, std::vector<tree::CallStart>> starts_;
  std::vector<tree::CallStart> pending_starts_;  // For the next step.
  // By value:
  std::vector<std::optional<ir::ValueId>> same_as_;
  std::vector<InPlace> in_place_;  // How a number is computed wherever it is read.
  std::vector<bool> is_read_;
  int regions_ = 0;  // The nested functions that are open.
};

}  // namespace

void AddSteps(const ir::Function& function, const ir::State& state,
              std::span<const std::string> inputs, SubstituteWriter& substitutes,
              tree::ModuleTree& modules, tree::Variant& variant) {
  StepWriter(function, modules, variant).Run(state, inputs, substitutes);
}

}  // namespace gconv::readable::aten
