#include "converters/readable/syntax/expression_parser.h"

#include <algorithm>
#include <array>
#include <utility>

#include "converters/readable/syntax/source_error.h"
#include "ir/verify.h"

namespace gconv::readable {
namespace {

// Room for the most deeply nested type, inside a call or two.
constexpr int kMaxDepth = ir::kMaxNesting + 16;

struct Binding {
  std::string_view symbol;
  int precedence;
};

constexpr auto kBindings = std::to_array<Binding>({
    {"or", 1}, {"and", 2}, {"==", 4}, {"!=", 4}, {"<", 4},   {"<=", 4}, {">", 4},      {">=", 4},
    {"|", 5},  {"^", 6},   {"&", 7},  {"<<", 8}, {">>", 8},  {"+", 9},  {"-", 9},      {"*", 10},
    {"/", 10}, {"//", 10}, {"%", 10}, {"@", 10}, {"**", 12}, {"is", 4}, {"is not", 4},
});

Expression Wrap(Form form, size_t offset, std::string_view text, Expression inner) {
  Expression outer{form, offset, std::string(text)};
  outer.items.push_back(std::move(inner));
  return outer;
}

int Height(const Expression& expression) {
  int height = 0;
  for (const Expression& item : expression.items) {
    height = std::max(height, Height(item));
  }
  return height + 1;
}

void CheckDepth(int depth, size_t offset) {
  if (depth > kMaxDepth) {
    FailAt(offset, "this expression nests more than {} deep", kMaxDepth);
  }
}

}  // namespace

int Precedence(std::string_view symbol) {
  const auto* row = std::ranges::find(kBindings, symbol, &Binding::symbol);
  return row == kBindings.end() ? 0 : row->precedence;
}

const Token& ExpressionParser::Peek(size_t ahead) const {
  return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
}

bool ExpressionParser::Accept(std::string_view text) {
  const bool found = Peek().text == text;
  next_ += found ? 1 : 0;
  return found;
}

void ExpressionParser::Unexpected(std::string_view wanted) const {
  FailAt(Peek().offset, "expected {}; gconv reads only a subset of Python", wanted);
}

void ExpressionParser::Expect(std::string_view text) {
  if (!Accept(text)) {
    Unexpected(Format("`{}`", text));
  }
}

void ExpressionParser::Expect(TokenKind kind, std::string_view wanted) {
  if (Peek().kind != kind) {
    Unexpected(wanted);
  }
  ++next_;
}

std::string_view ExpressionParser::Name() {
  const Token& token = Peek();
  if (!IsIdentifier(token.text)) {
    Unexpected("a name");
  }
  if (token.text.size() > kLongestIdentifier) {
    FailAt(token.offset, "a name may have at most {} characters", kLongestIdentifier);
  }
  if (token.text.starts_with("__") && !token.text.ends_with("__")) {
    FailAt(token.offset, "a name may not start with two underscores, which Python rewrites");
  }
  ++next_;
  return token.text;
}

Expression ExpressionParser::Sequence() {
  Expression first = Single();
  if (Peek().text != ",") {
    return first;
  }
  const size_t offset = first.offset;
  Expression tuple = Wrap(Form::kTuple, offset, "", std::move(first));
  while (Accept(",") && Peek().text != "=" && Peek().text != ";" &&
         Peek().kind != TokenKind::kNewline) {
    tuple.items.push_back(Single(1));
  }
  return tuple;
}

Expression ExpressionParser::Single(int depth) {
  Expression result = Operation(1, depth);
  if (const size_t offset = Peek().offset; Accept("if")) {
    result = Wrap(Form::kConditional, offset, "", std::move(result));
    result.items.push_back(Operation(1, depth + 1));
    Expect("else");
    result.items.push_back(Single(depth + 1));
  }
  return result;
}

Expression ExpressionParser::Operation(int weakest, int depth) {
  Expression left = Prefixed(weakest, depth);
  int height = 0;
  for (int precedence = 0; (precedence = Precedence(Peek().text)) >= weakest;) {
    const Token& symbol = Peek();
    // Each operator makes the tree taller with no recursion to count it.
    height = (height == 0 ? Height(left) : height) + 1;
    CheckDepth(height, symbol.offset);
    ++next_;
    const std::string_view text = symbol.text == "is" && Accept("not") ? "is not" : symbol.text;
    left = Wrap(Form::kOperation, symbol.offset, text, std::move(left));
    left.items.push_back(
        Operation(symbol.text == "**" ? kSignPrecedence : precedence + 1, depth + 1));
    if (precedence == kComparisonPrecedence && Precedence(Peek().text) == precedence) {
      FailAt(Peek().offset, "comparisons may not be chained");
    }
  }
  return left;
}

Expression ExpressionParser::Prefixed(int weakest, int depth) {
  const Token& token = Peek();
  CheckDepth(depth, token.offset);
  if (weakest <= kNotPrecedence && Accept("not")) {
    return Wrap(Form::kOperation, token.offset, "not", Operation(kNotPrecedence, depth + 1));
  }
  if (Accept("-") || Accept("+") || Accept("~") || Accept("*")) {
    const Form other = token.text == "*" ? Form::kStarred : Form::kOperation;
    return Wrap(token.text == "-" ? Form::kNegation : other, token.offset, token.text,
                Operation(kSignPrecedence, depth + 1));
  }
  return Primary(depth);
}

Expression ExpressionParser::Primary(int depth) {
  const size_t offset = Peek().offset;
  Expression result = Atom(depth);
  // Each trailer makes the tree taller with no recursion to count it.
  for (int height = Height(result);; ++height) {
    CheckDepth(height, offset);
    if (Accept(".")) {
      result = Wrap(Form::kMember, offset, Name(), std::move(result));
    } else if (Accept("(")) {
      result = Wrap(Form::kCall, offset, "", std::move(result));
      Items(")", depth, result);
    } else if (Accept("[")) {
      result = Wrap(Form::kSubscript, offset, "", std::move(result));
      Items("]", depth, result);
    } else {
      return result;
    }
  }
}

Expression ExpressionParser::Atom(int depth) {
  const Token& token = Peek();
  Expression atom{Form::kName, token.offset};
  if (token.kind == TokenKind::kString) {
    atom.form = Form::kString;
    atom.bytes = token.text[0] == 'b';
    for (; Peek().kind == TokenKind::kString; ++next_) {
      atom.text += StringValue(Peek());
    }
  } else if (token.kind == TokenKind::kNumber) {
    atom.form = Form::kNumber;
    atom.text = token.text;
    ++next_;
  } else if (Accept("[")) {
    atom.form = Form::kList;
    Items("]", depth, atom);
  } else if (Accept("{")) {
    atom.form = Form::kDict;
    Items("}", depth, atom);
  } else if (Accept("(")) {
    atom.form = Form::kTuple;
    if (!Items(")", depth, atom) && atom.items.size() == 1) {
      return std::move(atom.items[0]);
    }
  } else if (Accept("None") || Accept("True") || Accept("False") || Accept("...") || Accept("?")) {
    atom.text = token.text;
  } else {
    atom.text = Name();
  }
  return atom;
}

bool ExpressionParser::Items(std::string_view closer, int depth, Expression& into) {
  bool comma = false;
  while (!Accept(closer)) {
    Item(depth + 1, into);
    if (Accept(",")) {
      comma = true;
    } else if (Peek().text != closer) {
      Unexpected(Format("`,` or `{}`", closer));
    }
  }
  return comma;
}

void ExpressionParser::Item(int depth, Expression& into) {
  if (into.form == Form::kCall && Peek(1).text == "=") {
    const size_t offset = Peek().offset;
    const std::string_view keyword = Name();
    Expect("=");
    into.items.push_back(Wrap(Form::kKeyword, offset, keyword, Single(depth)));
    return;
  }
  if (const size_t offset = Peek().offset; into.form == Form::kCall && Accept("**")) {
    const Expression dict = Single(depth);
    const bool sole = dict.form == Form::kDict && dict.items.size() == 2;
    if (!sole || dict.items[0].form != Form::kString) {
      FailAt(offset, "`**` may spread only one keyword, as in **{{\"lambda\": 1}}");
    }
    into.items.push_back(Wrap(Form::kKeyword, offset, dict.items[0].text, dict.items[1]));
    return;
  }
  if (into.items.size() > 1 && into.items.back().form == Form::kKeyword) {
    Unexpected("a keyword argument, since one comes before it");
  }
  into.items.push_back(into.form == Form::kSubscript ? Index(depth) : Single(depth));
  if (into.form == Form::kList && into.items.size() == 1 && Accept("for")) {
    into.form = Form::kComprehension;
    into.text = Name();
    Expect("in");
    into.items.push_back(Operation(1, depth));
    if (Peek().text != "]") {
      Unexpected("`]`");
    }
  } else if (into.form == Form::kDict && into.items.size() == 1 && Peek().text != ":") {
    into.form = Form::kSet;
  } else if (into.form == Form::kDict) {
    Expect(":");
    into.items.push_back(Single(depth));
  }
}

Expression ExpressionParser::Index(int depth) {
  const size_t offset = Peek().offset;
  const auto part = [&] {
    const std::string_view next = Peek().text;
    const bool left_out = next == ":" || next == "," || next == "]";
    return left_out ? Expression{Form::kName, offset, "None"} : Single(depth);
  };
  Expression first = Peek().text == ":" ? part() : Single(depth);
  if (!Accept(":")) {
    return first;
  }
  Expression slice = Wrap(Form::kSlice, offset, "", std::move(first));
  slice.items.push_back(part());
  slice.items.push_back(Accept(":") ? part() : Expression{Form::kName, offset, "None"});
  return slice;
}

}  // namespace gconv::readable
