#include "converters/readable/onnx/support.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <utility>
#include <vector>

#include "converters/readable/syntax/lexer.h"

namespace gconv::readable::onnx {

// The core is first, and then each Loader. No two others define the same name.
std::span<const EmbeddedFile> SupportFiles();

namespace {

// In the order that linters want.
constexpr auto kImports = std::to_array<Import>({
    {"", "import array"},
    {"functools", "import functools"},
    {"", "import inspect"},
    {"math", "import math"},
    {"", "import struct"},
    {"", "from collections.abc import Callable"},
    {"", "from pathlib import Path"},
    {"", "from typing import Any, TypeVar"},
    {"", ""},
    {"", "import torch"},
    {"", "from safetensors import safe_open"},
    {"", "from safetensors.torch import load_file"},
    {"", "from torch import Tensor"},
    {"functional", "from torch.nn import functional"},
});

const std::vector<SupportDefinition>& Core() {
  static const auto core = SplitDefinitions(SupportFiles().first(1));
  return core;
}

// The helpers, and what they share.
const std::vector<SupportDefinition>& Library() {
  static const auto library = SplitDefinitions(SupportFiles().subspan(3));
  return library;
}

// Adds a definition's string literals and, if `with_keywords`, the parameters of each function in
// it. Among those, "**" stands for any others.
void AddWords(const SupportDefinition& definition, bool with_keywords, Helper& helper) {
  const std::vector<Token> tokens = Tokenize(definition.text);
  bool in_header = false;
  for (size_t i = 1; i + 1 < tokens.size(); ++i) {
    const std::string_view word = tokens[i].text;
    in_header = tokens[i - 1].text == "def" || (in_header && word != "->");
    if (with_keywords && in_header && (word == "**" || tokens[i + 1].text == ":")) {
      helper.keywords.insert(word);
    }
    if (tokens[i].kind == TokenKind::kString) {
      helper.strings.insert(word.substr(1, word.size() - 2));
    }
  }
}

// The parameters before the first star, unless that star gathers any number more.
size_t MostInputs(std::string_view helper) {
  const std::string_view header = helper.substr(0, helper.find("->"));
  const size_t star = header.find('*');
  if (star != header.npos && IsLetter(header[star + 1])) {
    return std::numeric_limits<size_t>::max();
  }
  return std::ranges::count(header.substr(0, star), ':');
}

bool IsHelper(const SupportDefinition& definition) {
  return definition.text.starts_with("@helper");
}

// A helper that takes any other keywords hands them on to something that it needs.
Helper Summarize(const SupportDefinition& own) {
  Helper helper{.most_inputs = MostInputs(own.text)};
  AddWords(own, true, helper);
  const Names needed = WithNeeds({own.name}, Library());
  for (const SupportDefinition& definition : Library()) {
    if (needed.contains(definition.name)) {
      AddWords(definition, helper.keywords.contains("**"), helper);
    }
  }
  return helper;
}

}  // namespace

void AddSupport(const Names& operators, Loader loader, Sections& sections) {
  Names needed;
  for (const SupportDefinition& definition : Library()) {
    if (IsHelper(definition) && operators.contains(definition.name)) {
      needed.insert(definition.name);
    }
  }
  needed = WithNeeds(std::move(needed), Library());
  std::vector<SupportDefinition> first =
      SplitDefinitions(SupportFiles().subspan(1 + static_cast<size_t>(loader), 1));
  std::ranges::copy(Core(), std::back_inserter(first));
  for (const SupportDefinition& definition : first) {
    needed.insert(definition.name);
  }
  sections.imports = ImportLines(kImports, needed);
  if (loader == Loader::kTree) {
    const std::string_view before = "import Tensor";
    sections.imports.insert(sections.imports.find(before) + before.size(), ", nn");
  }
  sections.support = DefinitionsText(first, needed) + DefinitionsText(Library(), needed);
}

bool IsSupportName(std::string_view word) {
  static const Names names = [] {
    Names all = {"GCONV_FORMAT", "Path", "WEIGHTS"};
    for (const auto* definitions : {&Core(), &Library()}) {
      for (const SupportDefinition& definition : *definitions) {
        all.insert(definition.needs.begin(), definition.needs.end());
      }
    }
    return all;
  }();
  return word[0] >= 'A' && word[0] <= 'Z' && names.contains(word);
}

std::string HelperName(const ir::OpName& op) {
  std::string prefix = op.domain == ir::kOnnxDomain ? "" : op.domain + "_";
  std::ranges::replace(prefix, '.', '_');
  return prefix + op.name;
}

const Helper* FindHelper(std::string_view name) {
  static const std::map<std::string_view, Helper> helpers = [] {
    std::map<std::string_view, Helper> all;
    for (const SupportDefinition& definition : Library()) {
      if (IsHelper(definition)) {
        all[definition.name] = Summarize(definition);
      }
    }
    return all;
  }();
  const auto found = helpers.find(name);
  return found == helpers.end() ? nullptr : &found->second;
}

}  // namespace gconv::readable::onnx
