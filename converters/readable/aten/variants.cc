#include "converters/readable/aten/variants.h"

#include <map>
#include <string>

#include "base/error.h"
#include "base/format.h"
#include "converters/readable/aten/schemas.h"
#include "converters/readable/syntax/layout.h"
#include "converters/readable/syntax/literals.h"
#include "ir/methods.h"

namespace gconv::readable::aten {
namespace {

std::string NameForMode(const std::string& method, ir::Mode mode) {
  return Format("{}_in_{}_mode", method, ToString(mode));
}

std::string Numbered(const std::string& name, size_t number) {
  return number == 1 ? name : Format("{}_variant_{}", name, number);
}

// The variants of one method for one mode, which follow each other.
struct VariantRun {
  std::string method;
  std::string name;  // Of the first.
  ir::Mode mode;
  size_t count = 1;
};

std::vector<VariantRun> VariantRuns(const ir::Module& module) {
  std::vector<VariantRun> runs;
  for (const ir::Function& function : module.functions) {
    const std::string& name = function.name.name;
    if (!runs.empty() && name == Numbered(runs.back().name, runs.back().count + 1)) {
      ++runs.back().count;
      continue;
    }
    const bool is_other_mode = !runs.empty() && function.mode != ir::Mode::kAny &&
                               name == NameForMode(runs.back().name, function.mode);
    runs.push_back({is_other_mode ? runs.back().method : name, name, function.mode});
  }
  return runs;
}

SupportDefinition Assignment(const std::string& method, const std::string& helper,
                             std::vector<Code> arguments) {
  std::string text =
      Lines({Format("Model.{} = {}(", method, helper), std::move(arguments), ")"}, 0);
  text.pop_back();
  return {"Model", text, {helper}};
}

}  // namespace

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

ir::Module WithDistinctMethodNames(const ir::Module& module) {
  ir::Module renamed = module;
  if (!ir::HasMethods(module)) {
    return renamed;
  }
  std::map<std::string, size_t> counts;
  for (size_t i = 0; i < module.functions.size(); ++i) {
    std::string& name = renamed.functions[i].name.name;
    name = ir::IsForOtherMode(module, i) ? NameForMode(name, module.functions[i].mode) : name;
    name = Numbered(name, ++counts[name]);
  }
  ir::Module restored = renamed;
  RestoreMethodNames(restored);
  for (size_t i = 0; i < module.functions.size(); ++i) {
    if (restored.functions[i].name != module.functions[i].name) {
      Fail(ErrorCode::kUnsupported, "the code could not tell {} from a variant of another method",
           renamed.functions[i].name.name);
    }
  }
  return renamed;
}

void RestoreMethodNames(ir::Module& module) {
  auto function = module.functions.begin();
  for (const VariantRun& run : VariantRuns(module)) {
    for (size_t i = 0; i < run.count; ++i) {
      function++->name.name = run.method;
    }
  }
}

std::vector<bool> AreForOtherMode(const ir::Module& module) {
  std::vector<bool> flags;
  for (const VariantRun& run : VariantRuns(module)) {
    flags.insert(flags.end(), run.count, run.name != run.method);
  }
  return flags;
}

std::vector<SupportDefinition> VariantChoices(const ir::Module& module) {
  std::vector<SupportDefinition> choices;
  for (const VariantRun& run : VariantRuns(module)) {
    if (run.count > 1) {
      choices.push_back(
          Assignment(run.name, "first_fitting",
                     {{"Model"}, {StringLiteral(run.name)}, {Format("{}", run.count)}}));
    }
    if (run.name != run.method) {
      const std::string training =
          run.mode == ir::Mode::kTrain ? "training=True" : "training=False";
      choices.push_back(
          Assignment(run.method, "by_mode", {{"Model"}, {StringLiteral(run.method)}, {training}}));
    }
  }
  return choices;
}

}  // namespace gconv::readable::aten
