#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace gconv::readable {

enum class TokenKind { kName, kNumber, kString, kSymbol, kNewline, kIndent, kDedent, kEnd };

struct Token {
  TokenKind kind = TokenKind::kEnd;
  std::string_view text;  // As written, so that a string's includes its prefix and quotes.
  size_t offset = 0;
};

// Splits `text` into logical lines and tokens as Python does, and ends them with kEnd. Brackets and
// indents are balanced. Throws SourceError.
std::vector<Token> Tokenize(std::string_view text);

// The bytes of a bytes literal, or the UTF-8 of a string literal. Throws SourceError.
std::string StringValue(const Token& token);

bool IsLetter(char character);
bool IsDigit(char character);
bool IsAlphanumeric(char character);
bool IsKeyword(std::string_view word);

// Whether `word` is a name in ASCII, and not a keyword.
bool IsIdentifier(std::string_view word);

// A name is copied at each use, so its length is limited. So is that of an operator's domain.
inline constexpr size_t kLongestIdentifier = 1000;

// Whether `word` is an identifier that is short enough, and that Python gives no special meaning.
inline bool IsPlainIdentifier(std::string_view word) {
  return IsIdentifier(word) && !word.starts_with("__") && word.size() <= kLongestIdentifier;
}

}  // namespace gconv::readable
