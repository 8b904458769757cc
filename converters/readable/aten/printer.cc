#include "converters/readable/aten/printer.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/ranges.h"
#include "base/text.h"
#include "converters/readable/aten/body_printer.h"
#include "converters/readable/aten/declaration.h"
#include "converters/readable/aten/schemas.h"
#include "converters/readable/aten/signature_printer.h"
#include "converters/readable/aten/state_tables.h"
#include "converters/readable/aten/variants.h"
#include "converters/readable/file/annotation.h"
#include "converters/readable/syntax/lexer.h"
#include "converters/readable/syntax/literals.h"
#include "ir/methods.h"

namespace gconv::readable::aten {
namespace {

// Only ONNX puts notes in these places.
bool HasUnprintableNotes(const ir::Module& module) {
  bool found = false;
  const auto check = [&](const auto& part) { found = found || !part.notes.empty(); };
  std::ranges::for_each(module.state.tensors, check);
  for (const ir::Function& function : module.functions) {
    for (const ir::Graph& graph : function.graphs) {
      check(graph);
      std::ranges::for_each(graph.results, check);
      for (const ir::Node& node : graph.nodes) {
        std::ranges::for_each(node.attributes, check);
      }
    }
  }
  return found;
}

std::string Bound(std::optional<int64_t> bound) {
  return bound ? std::to_string(*bound) : "";
}

void RecordFunction(const ir::Function& function, const ir::State& state,
                    const Variables& variables, WeightsWriter& weights) {
  Record record;
  record.AddUnlessEmpty("mode", Bound(function.mode == ir::Mode::kAny
                                          ? std::nullopt
                                          : std::optional(static_cast<int64_t>(function.mode))));
  for (const ir::SizeSymbol& symbol : function.symbols) {
    record.Add("symbol", symbol.name).AddPairs("range", {{Bound(symbol.min), Bound(symbol.max)}});
  }
  for (const std::string& guard : function.guards) {
    record.Add("guard", guard);
  }
  for (const ir::ValueId id : function.signature->written) {
    record.Add("written", function.values[id].name);
  }
  if (const std::optional<ir::Datum>& calls = function.signature->module_calls) {
    record.Add("calls", OneLine(DataCode(*calls)));
  }
  weights.Put(subject::kFunction, "", record.AddNotes(function.notes));

  size_t position = 0;
  for (const ir::Weight& weight : function.body().weights) {
    const ir::Value& value = function.values[weight.value];
    const ir::Entry& entry = state.entries[weight.entry];
    Record bound;
    bound.Add("entry", entry.name).Add("name", value.name).AddNotes(value.notes);
    if (value.type != TypeOfTensor(state.tensors[entry.tensor])) {
      bound.Add("type", TypeText(value.type));
    }
    if (variables.Of(weight.value) != EntryCode(entry.name)) {
      bound.Add("variable", variables.Of(weight.value));
    }
    weights.Put(subject::kWeight, std::to_string(position++), bound);
  }
}

// The mode that an operator such as dropout was traced in, or nothing if it has none.
std::optional<bool> TrainingFlag(const ir::Node& node) {
  if (node.op.name.ends_with("_no_training")) {
    return false;
  }
  const Overload* overload = FindOverload(node.op);
  for (size_t i = 0; overload != nullptr && i < overload->formals.size(); ++i) {
    if (const std::string_view name = overload->formals[i].name;
        name == "train" || name == "training") {
      const ir::Datum* flag = FindArgument(node, i, name);
      return flag != nullptr && flag->Is<bool>() ? std::optional(*flag->As<bool>()) : std::nullopt;
    }
  }
  return std::nullopt;
}

// A .pt2 file has no training flags, but its dropouts and batch norms tell the mode.
ir::Mode TracedMode(const ir::Function& function, const ir::State& state) {
  ir::Mode mode = function.mode;
  if (!state.submodules.empty()) {
    return mode;
  }
  for (const ir::Graph& graph : function.graphs) {
    for (const ir::Node& node : graph.nodes) {
      if (const std::optional<bool> flag = TrainingFlag(node); flag && mode != ir::Mode::kTrain) {
        mode = *flag ? ir::Mode::kTrain : ir::Mode::kEval;
      }
    }
  }
  return mode;
}

// Whether the graph assumes anything of the module that `load` returns.
bool DependsOnModule(const ir::Function& function, const ir::State& state) {
  return !state.storages.empty() || !state.submodules.empty() ||
         TracedMode(function, state) != ir::Mode::kAny;
}

void Exempt(std::string_view rules, Sections& sections) {
  if (sections.lint_exemptions.find(rules) == std::string::npos) {
    sections.lint_exemptions += rules;
  }
}

// Adds a method to the class, and the definitions that are made for it. Returns its header.
std::string PrintMethod(const ir::Function& function, bool is_for_other_mode,
                        const ir::State& state, WeightsWriter& weights, Sections& sections,
                        std::vector<SupportDefinition>& definitions) {
  if (!IsPlainIdentifier(function.name.name)) {
    Fail(ErrorCode::kUnsupported, "Python cannot name a method {}", Quote(function.name.name));
  }
  weights.EnterMethod(function.name.name);
  Variables variables(function, state);
  for (const SupportDefinition& earlier : definitions) {
    if (earlier.text.find("class " + earlier.name) != std::string::npos) {
      variables.ClaimExactly(earlier.name);
    }
  }
  SubstituteWriter substitutes(variables, weights);
  PrintedSignature signature = PrintSignature(function, variables, weights);
  variables.NameRest();
  RecordFunction(function, state, variables, weights);
  const std::string training =
      Format("training={}", function.mode == ir::Mode::kTrain ? "True" : "False");
  const std::string call = Format("check_module(self{})", is_for_other_mode ? ", " + training : "");
  const std::string check = DependsOnModule(function, state) ? Lines({call}, kBodyIndent) : "";
  sections.model += signature.header + check + signature.prologue +
                    PrintBody(function, state, variables, substitutes, weights);
  const auto has_compound_default = [](const ir::Parameter& parameter) {
    const ir::Datum value = parameter.default_value.value_or(ir::None());
    return value.Is<ir::Collection>() || value.Is<ir::Device>();
  };
  if (std::ranges::any_of(function.signature->parameters, has_compound_default)) {
    Exempt(", B006, B008", sections);
  }
  // The linter would spell a name such as "größe" as a member, and the parser reads only ASCII.
  if (sections.model.find("getattr(") != std::string::npos &&
      sections.model.find('\\') != std::string::npos) {
    Exempt(", B009", sections);
  }
  definitions.insert(definitions.end(), signature.definitions.begin(), signature.definitions.end());
  definitions.insert(definitions.end(), substitutes.definitions().begin(),
                     substitutes.definitions().end());
  weights.EnterMethod("");
  return std::move(signature.header);
}

SupportDefinition Loader(const ir::Module& module) {
  const ir::State& state = module.state;
  std::string model = "fill(Model(), *read_weights(WEIGHTS))";
  if (state.storages.empty()) {
    model = state.submodules.empty() ? "Model()" : "fill(Model(), {}, METADATA)";
  }
  if (!module.functions.empty() && DependsOnModule(module.functions[0], state)) {
    const ir::Mode mode = std::ranges::max(MapTo<ir::Mode>(
        module.functions, [&](const ir::Function& each) { return TracedMode(each, state); }));
    if (mode != ir::Mode::kAny && state.submodules.empty()) {
      model += mode == ir::Mode::kTrain ? ".train()" : ".eval()";
    }
    model = Format("remember_trace({}, fixed_mode={})", model,
                   mode == ir::Mode::kAny ? "False" : "True");
  }
  const std::string text = Format(
      "def load() -> torch.nn.Module:\n"
      "    \"\"\"Return the model with its state, not compiled.\"\"\"\n"
      "    return {}",
      model);
  return {"load", text, Mentions(text)};
}

// The global names that the model's code refers to.
Names GlobalsIn(std::string_view code, const std::vector<SupportDefinition>& definitions) {
  Names names = Mentions(code);
  std::erase_if(names, [&](const std::string& name) {
    return !IsGlobal(name) && std::ranges::count(definitions, name, &SupportDefinition::name) == 0;
  });
  return names;
}

}  // namespace

bool IsFromPyTorch(const ir::Module& module) {
  return module.functions.empty() || module.functions[0].signature.has_value();
}

Sections Print(const ir::Module& module, std::string_view appendix, const LossHandler& on_loss,
               WeightsWriter& weights) {
  if (module.functions.size() > ir::MethodNames(module).size()) {
    Fail(ErrorCode::kUnsupported, "readable code for PyTorch holds one function for each method");
  }
  if (HasUnprintableNotes(module)) {
    on_loss("the notes on tensors, regions, results and attributes");
  }
  WriteState(module, weights);
  Sections sections{.model = std::string(kModelWithoutGraph)};
  std::vector<SupportDefinition> definitions = {Loader(module)};
  std::string header;
  const std::vector<bool> are_for_other_mode = AreForOtherMode(module);
  for (size_t i = 0; i < module.functions.size(); ++i) {
    sections.model = header.empty() ? "class Model(torch.nn.Module):\n" : sections.model + "\n";
    header += PrintMethod(module.functions[i], are_for_other_mode[i], module.state, weights,
                          sections, definitions);
  }
  std::ranges::move(VariantChoices(module), std::back_inserter(definitions));
  if (!module.compile_settings.empty()) {
    sections.compile_settings =
        Lines(DataCode(DescribeCompileSettings(module.compile_settings)).Between("COMPILE = "), 0);
  }
  Names late = GlobalsIn(sections.model, definitions);
  late.merge(Mentions(appendix));
  late.emplace("load");
  Names early = GlobalsIn(sections.compile_settings + header, {});
  // It is there for whoever edits the graph, too.
  early.emplace("aten");
  AddSupport(early, late, definitions, sections);
  return sections;
}

}  // namespace gconv::readable::aten
