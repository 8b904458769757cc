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

// Whether the graph assumes anything of the module that `load` returns.
bool DependsOnModule(const ir::Function& function, const ir::State& state) {
  return !state.storages.empty() || !state.submodules.empty() ||
         TracedMode(function, state) != ir::Mode::kAny;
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
  if (!signature.size_check.statements.empty()) {
    definitions.push_back(signature.size_check.Definition());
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
  sections.lint_exemptions = LintExemptions(module, sections.model);
  sections.compile_settings = CompileStatement(module);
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
