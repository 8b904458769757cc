#include "converters/readable/aten/tree_printer.h"

#include <algorithm>
#include <utility>

#include "base/ranges.h"
#include "converters/readable/aten/conditions.h"
#include "converters/readable/aten/module_tree.h"
#include "converters/readable/aten/signature_printer.h"
#include "converters/readable/aten/size_checks.h"
#include "converters/readable/aten/standard_layers.h"
#include "converters/readable/aten/state_tables.h"
#include "converters/readable/aten/steps.h"
#include "converters/readable/aten/support.h"
#include "converters/readable/aten/tree_loader.h"
#include "converters/readable/aten/variants.h"
#include "converters/readable/syntax/parser.h"
#include "converters/readable/syntax/unparser.h"
#include "converters/readable/tree/printer.h"
#include "ir/methods.h"

namespace gconv::readable::aten {
namespace {

// The printer of flat code gives text.
Definition ParseHeader(const PrintedSignature& signature) {
  const std::string text =
      Format("class Model(nn.Module):\n{}{}        return\n", signature.header, signature.prologue);
  const std::vector<Token> tokens = Tokenize(text);
  return ParseModel(SplitStatements(tokens)[0]).methods[0];
}

class TreePrinter {
 public:
  TreePrinter(const ir::Module& module, WeightsWriter& weights)
      : module_(module), named_(WithDistinctMethodNames(module)), weights_(weights) {}

  Sections Run(const std::set<std::string>& distrusted) {
    AddModules(module_, distrusted, modules_);
    std::vector<tree::Variant> variants;
    while (variants.size() < module_.functions.size()) {
      variants.push_back(VariantOf(variants.size()));
    }
    DefineSizeChecks(variants);
    const tree::IsReserved is_reserved = [&](std::string_view word) {
      const bool is_class = word[0] >= 'A' && word[0] <= 'Z';
      return IsGlobal(word) || (is_class && IsTakenClassName(word)) ||
             std::ranges::count(definitions_, word, &SupportDefinition::name) > 0;
    };
    tree::WriteMethods(variants, modules_, is_reserved);
    const TreeLoader loader = LoaderFor(module_, modules_, weights_);
    definitions_.insert(definitions_.begin(), loader.load);
    std::string headers;
    for (Definition& method : modules_.root().methods) {
      headers += DefinitionLines({method.name, 0, method.parameters}, 0);
      if (loader.needs_check) {
        method.body.insert(method.body.begin(),
                           {.value = ParseExpression("check_unchanged(self)")});
      }
    }

    Sections sections{.compile_settings = CompileStatement(module_),
                      .model = tree::PrintClasses(modules_, StandardLayers(), is_reserved)};
    sections.lint_exemptions = LintExemptions(module_, sections.model);
    Names late = GlobalsIn(sections.model, definitions_);
    late.emplace("load");
    AddSupport(GlobalsIn(sections.compile_settings + headers, {}), late, definitions_, sections);
    return sections;
  }

 private:
  tree::Variant VariantOf(size_t position) {
    const ir::Function& function = named_.functions[position];
    const ir::State& state = module_.state;
    if (std::ranges::any_of(function.signature->parameters, &ir::Parameter::donated)) {
      Fail(ErrorCode::kUnsupported, "only flat code frees its arguments");
    }
    weights_.EnterMethod(TreeRecords(position));
    Variables variables(function, state);
    const PrintedSignature signature = PrintSignature(function, variables, weights_);
    tree::Variant variant{.header = ParseHeader(signature),
                          .is_training = TrainingFlags(module_, position)};
    variant.header.name = module_.functions[position].name.name;
    if (TracedMode(function, state) != ir::Mode::kAny) {
      variant.mode = variant.is_training("");
    }
    for (const SupportDefinition& definition : signature.definitions) {
      if (function.name.name == variant.header.name) {
        Define(definition);
      }
    }
    size_checks_.push_back(signature.size_check);
    AddCondition(position, variant);

    SubstituteWriter substitutes(variables, weights_);
    const auto inputs =
        MapTo<std::string>(function.body().inputs, [&](auto id) { return variables.Of(id); });
    AddSteps(function, state, inputs, substitutes, modules_, variant);
    std::ranges::for_each(substitutes.definitions(), [&](const auto& each) { Define(each); });
    weights_.EnterMethod("");
    return variant;
  }

  void AddCondition(size_t position, tree::Variant& variant) {
    const size_t end = VariantsAround(module_, position).second;
    if (position + 1 == end) {
      return;
    }
    const auto parameters = MapTo<std::string>(std::span(variant.header.parameters).subspan(1),
                                               [](const Parameter& each) { return each.name; });
    variant.condition = ParseExpression(
        ConditionOf(std::span(module_.functions).subspan(position, end - position), parameters));
    weights_.Put(subject::kFunction, "", Record().Add("condition", TextOf(*variant.condition)));
  }

  // Variants that take the same sizes share the function that checks them. So do a method's two
  // modes, if each has one variant.
  void DefineSizeChecks(std::vector<tree::Variant>& variants) {
    std::map<std::string, std::string> names;  // By the rest of their text.
    for (size_t i = 0; i < variants.size(); ++i) {
      const std::vector<size_t> all = ir::VariantsOf(module_, variants[i].header.name);
      const SizeCheck& first = size_checks_[all[0]];
      const SizeCheck& last = size_checks_[all.back()];
      const bool has_both = all.size() == 2 && ir::IsForOtherMode(module_, all[1]) &&
                            first.parameters == last.parameters &&
                            first.statements != last.statements;
      const bool starts_training = variants[all[0]].mode == true;
      const SizeCheck check = has_both ? ForBothModes(first.name, starts_training ? first : last,
                                                      starts_training ? last : first)
                                       : size_checks_[i];
      for (Statement& statement : variants[i].header.body) {
        if (!statement.value || !statement.value->IsCallOf(size_checks_[i].name)) {
          continue;
        }
        const SupportDefinition definition = check.Definition();
        const auto [name, added] =
            names.emplace(definition.text.substr(definition.text.find('(')), check.name);
        if (added) {
          Define(definition);
        }
        statement.value->items[0].text = name->second;
        if (has_both) {
          statement.value->items.push_back(ParseExpression("self.training"));
        }
      }
    }
  }

  void Define(const SupportDefinition& definition) {
    if (std::ranges::count(definitions_, definition.text, &SupportDefinition::text) > 0) {
      return;
    }
    if (definition.name != "Model" &&
        std::ranges::count(definitions_, definition.name, &SupportDefinition::name) > 0) {
      Fail(ErrorCode::kUnsupported, "two results are of different classes with one name");
    }
    definitions_.push_back(definition);
  }

  const ir::Module& module_;
  const ir::Module named_;
  WeightsWriter& weights_;
  tree::ModuleTree modules_;
  std::vector<SupportDefinition> definitions_;
  std::vector<SizeCheck> size_checks_;  // By function.
};

}  // namespace

Sections PrintTree(const ir::Module& module, const std::set<std::string>& distrusted,
                   WeightsWriter& weights) {
  return TreePrinter(module, weights).Run(distrusted);
}

std::string TreeRecords(size_t function) {
  return Format("classes {}", function);
}

std::pair<size_t, size_t> VariantsAround(const ir::Module& module, size_t function) {
  const auto is_alike = [&](size_t other) {
    return module.functions[other].name == module.functions[function].name &&
           ir::IsForOtherMode(module, other) == ir::IsForOtherMode(module, function);
  };
  size_t begin = function;
  size_t end = function + 1;
  while (begin > 0 && is_alike(begin - 1)) {
    --begin;
  }
  while (end < module.functions.size() && is_alike(end)) {
    ++end;
  }
  return {begin, end};
}

}  // namespace gconv::readable::aten
