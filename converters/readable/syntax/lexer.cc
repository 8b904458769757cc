#include "converters/readable/syntax/lexer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>

#include "base/text.h"
#include "converters/readable/syntax/source_error.h"

namespace gconv::readable {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

constexpr auto kKeywords = std::to_array<std::string_view>(
    {"False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
     "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
     "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
     "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"});

// Longest first.
constexpr auto kLongSymbols = std::to_array<std::string_view>(
    {"...", "**=", "//=", "<<=", ">>=", "->", "**", "//", "<<", ">>", "<=", ">=",
     "==",  "!=",  ":=",  "+=",  "-=",  "*=", "/=", "%=", "&=", "|=", "^=", "@="});
// Python has no "?", but a type in an annotation does.
constexpr std::string_view kSymbols = "()[]{},:;.=+-*/%&|^~<>@!?";
constexpr std::string_view kOpeners = "([{";
constexpr std::string_view kClosers = ")]}";
constexpr std::string_view kQuotes = "\"'";

bool IsWordCharacter(char character) {
  return IsAlphanumeric(character) || character == '_';
}

bool IsStringPrefix(std::string_view word) {
  return word.size() <= 2 && word.find_first_not_of("bfrtuBFRTU") == word.npos;
}

class Lexer {
 public:
  explicit Lexer(std::string_view text)
      : text_(text), next_(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0) {}

  std::vector<Token> Run() {
    CheckEncoding();
    while (next_ < text_.size()) {
      ScanLine();
    }
    if (!brackets_.empty()) {
      FailAt(brackets_.back(), "this bracket is never closed. Is the file cut short?");
    }
    Indent("");
    Emit(TokenKind::kEnd, next_);
    return std::move(tokens_);
  }

 private:
  char Peek(size_t ahead = 0) const {
    return next_ + ahead < text_.size() ? text_[next_ + ahead] : '\0';
  }

  bool AtLineEnd() const { return next_ >= text_.size() || Peek() == '\n' || Peek() == '\r'; }

  // Steps over one character, or both of a CRLF.
  void Step() {
    next_ = std::min(next_ + (Peek() == '\r' && Peek(1) == '\n' ? 2 : 1), text_.size());
  }

  void SkipBlanks() { next_ = std::min(text_.find_first_not_of(" \t", next_), text_.size()); }

  void Emit(TokenKind kind, size_t start) {
    tokens_.push_back({kind, text_.substr(start, next_ - start), start});
  }

  void CheckEncoding() const {
    for (size_t offset = 0; offset < text_.size();) {
      const std::optional<CodePoint> code = DecodeUtf8(text_.substr(offset));
      if (!code || code->value == 0) {
        FailAt(offset, "this byte is not text in UTF-8");
      }
      offset += code->length;
    }
  }

  // Python obeys a comment near the top that names an encoding, and would then see other code.
  void SkipComment() {
    if (Peek() != '#') {
      return;
    }
    const size_t start = next_;
    next_ = std::min(text_.find_first_of("\r\n", next_), text_.size());
    const std::string_view comment = text_.substr(start, next_ - start);
    const size_t mark = std::min(comment.find("coding:"), comment.find("coding="));
    if (!tokens_.empty() || mark == comment.npos) {
      return;
    }
    std::string_view name = comment.substr(mark + std::string_view("coding:").size());
    name.remove_prefix(std::min(name.find_first_not_of(" \t"), name.size()));
    if (!name.starts_with("utf-8") && !name.starts_with("UTF-8")) {
      FailAt(start + mark, "the encoding must be utf-8");
    }
  }

  // An indent must repeat the one around it exactly, so that the width of a tab never matters.
  void Indent(std::string_view indent) {
    if (indent.size() > indents_.back().size() && indent.starts_with(indents_.back())) {
      indents_.push_back(indent);
      Emit(TokenKind::kIndent, next_);
    }
    while (indent.size() < indents_.back().size()) {
      indents_.pop_back();
      Emit(TokenKind::kDedent, next_);
    }
    if (indent != indents_.back()) {
      FailAt(next_, "this indentation matches no enclosing block");
    }
  }

  void ScanLine() {
    const size_t start = next_;
    SkipBlanks();
    SkipComment();
    if (AtLineEnd()) {
      Step();
      return;
    }
    if (brackets_.empty()) {
      Indent(text_.substr(start, next_ - start));
    }
    while (!AtLineEnd()) {
      ScanToken();
      SkipBlanks();
      while (Peek() == '\\' && (Peek(1) == '\n' || Peek(1) == '\r')) {
        ++next_;
        Step();
        SkipBlanks();
      }
      SkipComment();
    }
    if (brackets_.empty()) {
      Emit(TokenKind::kNewline, next_);
    }
    Step();
  }

  void ScanToken() {
    const size_t start = next_;
    if (IsDigit(Peek()) || (Peek() == '.' && IsDigit(Peek(1)))) {
      ScanNumber();
      return;
    }
    while (IsWordCharacter(Peek())) {
      ++next_;
    }
    if (kQuotes.find(Peek()) != kQuotes.npos &&
        IsStringPrefix(text_.substr(start, next_ - start))) {
      ScanString(start);
    } else if (next_ > start) {
      Emit(TokenKind::kName, start);
    } else {
      ScanSymbol();
    }
  }

  // Takes in whatever might belong to a number; whoever wants its value judges it.
  void ScanNumber() {
    const size_t start = next_;
    const bool hexadecimal = Peek() == '0' && (Peek(1) == 'x' || Peek(1) == 'X');
    while (IsWordCharacter(Peek()) || Peek() == '.') {
      const bool exponent = !hexadecimal && (Peek() == 'e' || Peek() == 'E');
      next_ += exponent && (Peek(1) == '+' || Peek(1) == '-') ? 2 : 1;
    }
    Emit(TokenKind::kNumber, start);
  }

  void ScanString(size_t start) {
    const bool triple = Peek(1) == Peek() && Peek(2) == Peek();
    const std::string_view quote = text_.substr(next_, triple ? 3 : 1);
    next_ += quote.size();
    while (!text_.substr(next_).starts_with(quote)) {
      if (next_ + 1 >= text_.size() || (AtLineEnd() && !triple)) {
        FailAt(start, "this string is never closed");
      }
      next_ += Peek() == '\\' ? 1 : 0;
      Step();
    }
    next_ += quote.size();
    Emit(TokenKind::kString, start);
  }

  void ScanSymbol() {
    const size_t start = next_;
    const char first = Peek();
    if (kSymbols.find(first) == kSymbols.npos) {
      FailAt(start, "this character may stand only in a string or a comment");
    }
    if (kOpeners.find(first) != kOpeners.npos) {
      brackets_.push_back(start);
    } else if (const size_t kind = kClosers.find(first); kind != kClosers.npos) {
      if (brackets_.empty() || text_[brackets_.back()] != kOpeners[kind]) {
        FailAt(start, "this bracket matches none that is open");
      }
      brackets_.pop_back();
    }
    const auto symbol = std::ranges::find_if(
        kLongSymbols, [&](std::string_view text) { return text_.substr(start).starts_with(text); });
    next_ += symbol == kLongSymbols.end() ? 1 : symbol->size();
    Emit(TokenKind::kSymbol, start);
  }

  std::string_view text_;
  size_t next_;
  std::vector<Token> tokens_;
  std::vector<size_t> brackets_;  // The offsets of those that are open.
  std::vector<std::string_view> indents_ = {""};
};

void AppendUtf8(std::string& text, uint32_t code) {
  constexpr std::array<uint32_t, 4> kLeads = {0x00, 0xc0, 0xe0, 0xf0};
  int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(kLeads.at(trailing) | (code >> (6 * trailing)));
  while (trailing-- > 0) {
    text += static_cast<char>(0x80 | ((code >> (6 * trailing)) & 0x3f));
  }
}

// Decodes the escape at the start of `rest`, which follows a backslash, and returns its length.
size_t AppendEscape(std::string& value, std::string_view rest, bool bytes, size_t offset) {
  constexpr std::string_view kLetters = "\\\"'abfnrtv";
  constexpr std::string_view kMeanings = "\\\"'\a\b\f\n\r\t\v";
  if (const size_t index = kLetters.find(rest[0]); index != kLetters.npos) {
    value += kMeanings[index];
    return 1;
  }
  const size_t width = (bytes ? std::string_view("x") : "xuU").find(rest[0]);
  const size_t length = width == rest.npos ? 0 : size_t{2} << width;
  const std::string_view digits = rest.substr(1, length);
  uint32_t code = 0;
  const char* end = std::from_chars(digits.begin(), digits.end(), code, 16).ptr;
  const bool is_character = code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  if (length == 0 || digits.size() != length || end != digits.end() || !is_character) {
    FailAt(offset, "this escape is not supported");
  }
  if (bytes) {
    value += static_cast<char>(code);
  } else {
    AppendUtf8(value, code);
  }
  return 1 + length;
}

}  // namespace

std::vector<Token> Tokenize(std::string_view text) {
  return Lexer(text).Run();
}

std::string StringValue(const Token& token) {
  const std::string_view text = token.text;
  const std::string_view prefix = text.substr(0, text.find_first_of(kQuotes));
  const bool bytes = prefix == "b";
  if (!prefix.empty() && !bytes) {
    FailAt(token.offset, "a string may have no prefix but b");
  }
  const bool triple = text.substr(prefix.size(), 3) == std::string(3, text.back());
  const size_t quote = triple ? 3 : 1;
  std::string value;
  for (size_t i = prefix.size() + quote; i < text.size() - quote; ++i) {
    if (text[i] == '\\') {
      i += AppendEscape(value, text.substr(i + 1), bytes, token.offset + i);
    } else if (text[i] != '\r') {
      value += text[i];
    } else if (text[i + 1] != '\n') {
      value += '\n';
    }
  }
  return value;
}

bool IsLetter(char character) {
  return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z');
}

bool IsDigit(char character) {
  return character >= '0' && character <= '9';
}

bool IsAlphanumeric(char character) {
  return IsLetter(character) || IsDigit(character);
}

bool IsKeyword(std::string_view word) {
  return std::ranges::binary_search(kKeywords, word);
}

bool IsIdentifier(std::string_view word) {
  return !word.empty() && !IsDigit(word[0]) && std::ranges::all_of(word, IsWordCharacter) &&
         !IsKeyword(word);
}

}  // namespace gconv::readable
