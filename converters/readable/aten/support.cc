#include "converters/readable/aten/support.h"

#include <algorithm>
#include <array>

#include "converters/readable/aten/operators.h"
#include "converters/readable/aten/size_checks.h"

namespace gconv::readable::aten {

// No two files define the same name.
std::span<const EmbeddedFile> SupportFiles();

namespace {

constexpr auto kGlobals = std::to_array<std::string_view>({"F",
                                                           "aten",
                                                           "check_mode",
                                                           "check_module",
                                                           "check_unchanged",
                                                           "checkpointed",
                                                           "complex",
                                                           "decode_text",
                                                           "expect_constant",
                                                           "expect_length",
                                                           "from_bits",
                                                           "getattr",
                                                           "is_same",
                                                           "math",
                                                           "nn",
                                                           "operator",
                                                           "predispatch",
                                                           "refused_operator",
                                                           "round",
                                                           "run_cond",
                                                           "run_flex_attention",
                                                           "run_while_loop",
                                                           "self",
                                                           "set",
                                                           "sole_result",
                                                           "stored_tensor",
                                                           "torch",
                                                           "torch_symbol",
                                                           "typed_data"});

// The file's own names that start with a capital.
constexpr auto kTaken =
    std::to_array<std::string_view>({"COMPILE", "METADATA", "Model", "WEIGHTS"});

// In the order that linters want.
constexpr auto kImports = std::to_array<Import>({
    {"ast", "import ast"},
    {"collections", "import collections"},
    {"contextlib", "import contextlib"},
    {"dataclasses", "import dataclasses"},
    {"functools", "import functools"},
    {"importlib", "import importlib"},
    {"math", "import math"},
    {"operator", "import operator"},
    {"struct", "import struct"},
    {"typing", "import typing"},
    {"Callable", "from collections.abc import Callable"},
    {"Path", "from pathlib import Path"},
    {"Any", "from typing import Any"},
    {"", ""},
    {"safetensors", "import safetensors"},
    {"", "import torch"},
    {"F", "import torch.nn.functional as F"},
    {"nn", "from torch import nn"},
    {"predispatch", "from torch._functorch import predispatch"},
});

const std::vector<SupportDefinition>& Library() {
  static const std::vector<SupportDefinition> library = SplitDefinitions(SupportFiles());
  return library;
}

}  // namespace

bool IsGlobal(std::string_view word) {
  return std::ranges::binary_search(kGlobals, word) || IsCheck(word) || IsSizeCheck(word);
}

bool IsTakenClassName(std::string_view word) {
  return std::ranges::count(kTaken, word) > 0 || word.starts_with("GCONV") ||
         word.ends_with("Error") ||
         std::ranges::any_of(Library(), [&](const SupportDefinition& definition) {
           return definition.needs.contains(word);
         });
}

Names GlobalsIn(std::string_view code, const std::vector<SupportDefinition>& own) {
  Names names = Mentions(code);
  std::erase_if(names, [&](const std::string& name) {
    return !IsGlobal(name) && std::ranges::count(own, name, &SupportDefinition::name) == 0;
  });
  return names;
}

std::string LintExemptions(const ir::Module& module, std::string_view code) {
  const auto has_compound_default = [](const ir::Function& function) {
    return std::ranges::any_of(function.signature->parameters, [](const ir::Parameter& parameter) {
      const ir::Datum value = parameter.default_value.value_or(ir::None());
      return value.Is<ir::Collection>() || value.Is<ir::Device>();
    });
  };
  const auto has = [&](std::string_view text) { return code.find(text) != code.npos; };
  // The linter would spell a name such as "größe" as a member, and the parser reads only ASCII.
  return Format("{}{}{}",
                std::ranges::any_of(module.functions, has_compound_default) ? ", B006, B008" : "",
                has("getattr(") ? ", B009" : "", has("return None\n") ? ", PLR1711, RET501" : "");
}

void AddSupport(const Names& early, const Names& late, const std::vector<SupportDefinition>& own,
                Sections& sections) {
  // A reader wants the model's own functions first, but a class must follow its base.
  const auto is_function = [](const SupportDefinition& definition) {
    return definition.text.starts_with("def ");
  };
  std::vector<SupportDefinition> definitions;
  std::ranges::copy_if(own, std::back_inserter(definitions), is_function);
  std::ranges::copy(Library(), std::back_inserter(definitions));
  std::ranges::remove_copy_if(own, std::back_inserter(definitions), is_function);
  const Names first = WithNeeds(early, definitions);
  Names all = WithNeeds(late, definitions);
  all.insert(first.begin(), first.end());
  sections.imports = ImportLines(kImports, all);
  sections.preamble = DefinitionsText(definitions, first);
  std::erase_if(all, [&](const std::string& name) { return first.contains(name); });
  sections.support = DefinitionsText(definitions, all);
}

}  // namespace gconv::readable::aten
