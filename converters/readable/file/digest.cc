#include "converters/readable/file/digest.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "base/format.h"
#include "base/hash.h"

namespace gconv::readable {
namespace {

bool IsAnyOf(const Token& token, std::initializer_list<std::string_view> texts) {
  return std::ranges::count(texts, token.text) > 0;
}

// Whether a bracket after `token` calls or indexes it.
bool EndsOperand(const Token& token) {
  return IsIdentifier(token.text) || token.kind == TokenKind::kString || IsAnyOf(token, {")", "]"});
}

// Marks the commas and parentheses that one pair of brackets could do without.
void MarkRedundant(Tokens tokens, size_t open, size_t close, size_t commas,
                   std::vector<bool>& redundant) {
  if (open == 0 || close == open + 1) {
    return;
  }
  const Token& before = tokens[open - 1];
  const Token& after = tokens[close + 1];
  const bool groups = tokens[open].text == "(" && !EndsOperand(before);
  const bool indexes = tokens[open].text == "[" && EndsOperand(before);
  if (tokens[close - 1].text == "," && (commas > 1 || !(groups || indexes))) {
    redundant[close - 1] = true;
  }
  const bool starts_line = before.text.empty();
  const bool starts_clause =
      IsAnyOf(before, {"=", "+=", "|=", "->", "return", "if", "elif", "while", "in", "except"});
  const bool ends_statement = after.kind == TokenKind::kNewline;
  if (groups && commas == 0) {
    redundant[open] = redundant[close] =
        (starts_line || starts_clause || IsAnyOf(before, {"(", "[", "{", ",", ":"})) &&
        (ends_statement || IsAnyOf(after, {")", "]", "}", ",", ":", "=", "as", "for"}));
  } else if (groups) {
    redundant[open] = redundant[close] = (starts_clause && ends_statement) ||
                                         (starts_line && after.text == "=") ||
                                         (before.text == "for" && after.text == "in");
  }
}

std::vector<bool> FindRedundant(Tokens tokens) {
  struct Bracket {
    size_t open;
    size_t commas = 0;
  };
  std::vector<bool> redundant(tokens.size());
  std::vector<Bracket> brackets;
  for (size_t i = 1; i < tokens.size(); ++i) {
    if (IsAnyOf(tokens[i - 1], {"(", "[", "{"})) {
      brackets.push_back({i - 1});
    }
    if (IsAnyOf(tokens[i], {")", "]", "}"})) {
      MarkRedundant(tokens, brackets.back().open, i, brackets.back().commas, redundant);
      brackets.pop_back();
    } else if (tokens[i].text == "," && !brackets.empty()) {
      ++brackets.back().commas;
    }
    redundant[i] =
        redundant[i] ||
        (tokens[i - 1].kind == TokenKind::kIndent && tokens[i].kind == TokenKind::kString &&
         !IsLetter(tokens[i].text[0]) && tokens[i + 1].kind == TokenKind::kNewline);
  }
  return redundant;
}

}  // namespace

std::string Digest(Tokens statement) {
  const std::vector<bool> redundant = FindRedundant(statement);
  std::string canonical;
  for (size_t i = 0; i < statement.size(); ++i) {
    if (!redundant[i]) {
      std::string text(statement[i].text);
      std::ranges::replace(text, '\'', '"');
      canonical += Format("{} {} {}", static_cast<int>(statement[i].kind), text.size(), text);
    }
  }
  return Format("{:016x}", Hash(AsBytes(canonical)));
}

}  // namespace gconv::readable
