#include "converters/readable/onnx/support.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "base/embedded.h"
#include "base/format.h"
#include "converters/readable/syntax/parser.h"

namespace gconv::readable {

// The core is first. No two files define the same name.
std::span<const EmbeddedFile> SupportFiles();

namespace {

struct Import {
  std::string_view name;  // The line is needed only if this is, or always if it is empty.
  std::string_view line;
};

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

// A top-level function, class or assignment.
struct Piece {
  std::string_view name;
  std::string_view text;
  std::set<std::string_view> mentions;
  std::set<std::string_view> parameters;  // Of each function in it. "**" stands for any others.
  std::set<std::string_view> strings;
  bool is_core = false;
  bool is_helper = false;
};

Piece MakePiece(const Named& definition, bool is_core) {
  const Tokens tokens = definition.tokens;
  Piece piece{.name = definition.name,
              .text = definition.text,
              .is_core = is_core,
              .is_helper = tokens[0].text == "@" && tokens[1].text == "helper"};
  bool in_header = false;
  for (size_t i = 1; i < tokens.size(); ++i) {
    const std::string_view word = tokens[i].text;
    in_header = tokens[i - 1].text == "def" || (in_header && word != "->");
    if (in_header && (word == "**" || tokens[i + 1].text == ":")) {
      piece.parameters.insert(word);
    }
    if (tokens[i].kind == TokenKind::kString) {
      piece.strings.insert(word.substr(1, word.size() - 2));
    }
    if (tokens[i].kind == TokenKind::kName && tokens[i - 1].text != ".") {
      piece.mentions.insert(tokens[i].text);
    }
  }
  return piece;
}

const std::vector<Piece>& Pieces() {
  static const std::vector<Piece> pieces = [] {
    std::vector<Piece> all;
    for (const EmbeddedFile& file : SupportFiles()) {
      const std::vector<Token> tokens = Tokenize(file.text);
      for (const Named& definition : SplitDefinitions(file.text, tokens)) {
        all.push_back(MakePiece(definition, &file == SupportFiles().data()));
      }
    }
    return all;
  }();
  return pieces;
}

// The names of the pieces and imports that are needed, among others.
std::set<std::string_view> NeededNames(const std::set<std::string>& operators) {
  std::map<std::string_view, const Piece*> by_name;
  std::vector<std::string_view> pending;
  for (const Piece& piece : Pieces()) {
    by_name[piece.name] = &piece;
    if (piece.is_core || (piece.is_helper && operators.contains(std::string(piece.name)))) {
      pending.push_back(piece.name);
    }
  }
  std::set<std::string_view> needed;
  while (!pending.empty()) {
    const std::string_view name = pending.back();
    pending.pop_back();
    if (const auto piece = by_name.find(name);
        needed.insert(name).second && piece != by_name.end()) {
      pending.insert(pending.end(), piece->second->mentions.begin(), piece->second->mentions.end());
    }
  }
  return needed;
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

// A helper that takes any other keywords hands them on to something that it needs.
Helper Summarize(const Piece& helper) {
  const std::set<std::string_view> needed = NeededNames({std::string(helper.name)});
  Helper summary{.most_inputs = MostInputs(helper.text), .keywords = helper.parameters};
  for (const Piece& piece : Pieces()) {
    if (!piece.is_core && needed.contains(piece.name)) {
      summary.strings.insert(piece.strings.begin(), piece.strings.end());
      if (helper.parameters.contains("**")) {
        summary.keywords.insert(piece.parameters.begin(), piece.parameters.end());
      }
    }
  }
  return summary;
}

}  // namespace

Support SupportFor(const std::set<std::string>& operators) {
  const std::set<std::string_view> needed = NeededNames(operators);
  Support support;
  for (const Import& import : kImports) {
    if (import.name.empty() || needed.contains(import.name)) {
      support.imports += Format("{}\n", import.line);
    }
  }
  for (const Piece& piece : Pieces()) {
    if (needed.contains(piece.name)) {
      support.definitions += Format("\n\n{}\n", piece.text);
    }
  }
  return support;
}

std::string HelperName(const ir::OpName& op) {
  std::string prefix = op.domain == ir::kOnnxDomain ? "" : op.domain + "_";
  std::ranges::replace(prefix, '.', '_');
  return prefix + op.name;
}

const Helper* FindHelper(std::string_view name) {
  static const std::map<std::string_view, Helper> helpers = [] {
    std::map<std::string_view, Helper> all;
    for (const Piece& piece : Pieces()) {
      if (piece.is_helper) {
        all[piece.name] = Summarize(piece);
      }
    }
    return all;
  }();
  const auto found = helpers.find(name);
  return found == helpers.end() ? nullptr : &found->second;
}

}  // namespace gconv::readable
