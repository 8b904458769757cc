#include "converters/readable/aten/library.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "base/embedded.h"
#include "base/format.h"
#include "converters/readable/syntax/parser.h"

namespace gconv::readable::aten {

// No two files define the same name.
std::span<const EmbeddedFile> LibraryFiles();

namespace {

constexpr auto kGlobals = std::to_array<std::string_view>({"aten",
                                                           "check_dense",
                                                           "check_dtype",
                                                           "check_elements",
                                                           "check_grad_mode",
                                                           "check_inference_mode",
                                                           "check_module",
                                                           "check_no_autocast",
                                                           "check_requires_grad",
                                                           "check_sizes",
                                                           "check_strides",
                                                           "complex",
                                                           "decode_text",
                                                           "expect_constant",
                                                           "expect_length",
                                                           "from_bits",
                                                           "getattr",
                                                           "math",
                                                           "operator",
                                                           "predispatch",
                                                           "refuse_backward",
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

struct Import {
  std::string_view name;  // The line is needed only if this is, or always if it is empty.
  std::string_view line;
};

// In the order that linters want.
constexpr auto kImports = std::to_array<Import>({
    {"ast", "import ast"},
    {"collections", "import collections"},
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

Names MentionsIn(Tokens tokens) {
  Names names;
  for (size_t i = 0; i + 1 < tokens.size(); ++i) {
    const std::string_view before = i > 0 ? tokens[i - 1].text : "";
    const bool keyword = tokens[i + 1].text == "=" && (before == "(" || before == ",");
    if (tokens[i].kind == TokenKind::kName && before != "." && !keyword &&
        !names.contains(tokens[i].text)) {
      names.emplace(tokens[i].text);
    }
  }
  return names;
}

const std::vector<Piece>& Library() {
  static const std::vector<Piece> library = [] {
    std::vector<Piece> pieces;
    for (const EmbeddedFile& file : LibraryFiles()) {
      const std::vector<Token> tokens = Tokenize(file.text);
      for (const auto& [name, text, own_tokens] : SplitDefinitions(file.text, tokens)) {
        pieces.push_back({std::string(name), std::string(text), MentionsIn(own_tokens)});
      }
    }
    return pieces;
  }();
  return library;
}

// `names`, and all that the pieces of those names need.
Names WithNeeds(Names names, const std::vector<Piece>& pieces) {
  for (size_t before = 0; before != names.size();) {
    before = names.size();
    for (const Piece& piece : pieces) {
      if (names.contains(piece.name)) {
        names.insert(piece.needs.begin(), piece.needs.end());
      }
    }
  }
  return names;
}

}  // namespace

bool IsGlobal(std::string_view word) {
  return std::ranges::binary_search(kGlobals, word);
}

bool IsInLibrary(std::string_view word) {
  return std::ranges::any_of(Library(),
                             [&](const Piece& piece) { return piece.needs.contains(word); });
}

Names Mentions(std::string_view code) {
  return MentionsIn(Tokenize(code));
}

void AddSupport(const Names& early, const Names& late, const std::vector<Piece>& own,
                Sections& sections) {
  // A reader wants the model's own functions first, but a class must follow its base.
  const auto is_function = [](const Piece& piece) { return piece.text.starts_with("def "); };
  std::vector<Piece> pieces;
  std::ranges::copy_if(own, std::back_inserter(pieces), is_function);
  std::ranges::copy(Library(), std::back_inserter(pieces));
  std::ranges::remove_copy_if(own, std::back_inserter(pieces), is_function);
  const Names first = WithNeeds(early, pieces);
  Names all = WithNeeds(late, pieces);
  all.insert(first.begin(), first.end());
  for (const Import& import : kImports) {
    const bool leading_gap = import.line.empty() && sections.imports.empty();
    if ((import.name.empty() || all.contains(import.name)) && !leading_gap) {
      sections.imports += Format("{}\n", import.line);
    }
  }
  for (const Piece& piece : pieces) {
    if (all.contains(piece.name)) {
      (first.contains(piece.name) ? sections.preamble : sections.support) +=
          Format("\n\n{}\n", piece.text);
    }
  }
}

}  // namespace gconv::readable::aten
