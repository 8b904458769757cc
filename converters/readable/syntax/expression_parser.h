#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "converters/readable/syntax/lexer.h"
#include "converters/readable/syntax/syntax.h"

namespace gconv::readable {

using Tokens = std::span<const Token>;

// How tightly an operator binds: higher is tighter, and 0 is for what is no binary operator.
int Precedence(std::string_view symbol);
inline constexpr int kNotPrecedence = 3;
inline constexpr int kComparisonPrecedence = 4;
inline constexpr int kSignPrecedence = 11;

// A cursor over tokens that reads expressions. It checks the grammar alone, and throws SourceError.
// No tree that it returns is deep.
class ExpressionParser {
 public:
  explicit ExpressionParser(Tokens tokens) : tokens_(tokens) {}

  // Past the end, this gives the last token. That has no text, so no loop in the grammar accepts
  // it.
  const Token& Peek(size_t ahead = 0) const;
  bool AtEnd() const { return next_ >= tokens_.size() || Peek().kind == TokenKind::kEnd; }
  void Skip(size_t count) { next_ += count; }
  bool Accept(std::string_view text);
  void Expect(std::string_view text);
  void Expect(TokenKind kind, std::string_view wanted);
  [[noreturn]] void Unexpected(std::string_view wanted) const;

  std::string_view Name();
  Expression Single(int depth = 0);

  // An expression, or a tuple without parentheses.
  Expression Sequence();

 private:
  Expression Operation(int weakest, int depth);
  Expression Prefixed(int weakest, int depth);
  Expression Primary(int depth);
  Expression Atom(int depth);

  // Parses items up to `closer`, and returns whether there was any comma.
  bool Items(std::string_view closer, int depth, Expression& into);
  void Item(int depth, Expression& into);
  Expression Index(int depth);

  Tokens tokens_;
  size_t next_ = 0;
};

}  // namespace gconv::readable
