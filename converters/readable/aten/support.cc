#include "converters/readable/aten/support.h"

#include <algorithm>
#include <array>

#include "converters/readable/aten/operators.h"
#include "converters/readable/aten/size_checks.h"

namespace gconv::readable::aten {

// No two files define the same name.
std::span<const EmbeddedFile> SupportFiles();

namespace {

constexpr auto kGlobals = std::to_array<std::string_view>({"aten",
                                                           "check_module",
                                                           "checkpointed",
                                                           "complex",
                                                           "decode_text",
                                                           "expect_constant",
                                                           "expect_length",
                                                           "from_bits",
                                                           "getattr",
                                                           "math",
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

bool IsInLibrary(std::string_view word) {
  return std::ranges::any_of(Library(), [&](const SupportDefinition& definition) {
    return definition.needs.contains(word);
  });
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
