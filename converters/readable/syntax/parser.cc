#include "converters/readable/syntax/parser.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "converters/readable/syntax/source_error.h"
#include "ir/verify.h"

namespace gconv::readable {
namespace {

using Kind = Statement::Kind;

// The statements of a block, and what it returns if it does.
struct Block {
  std::vector<Statement> statements;
  std::optional<Expression> result;
};

// Whether `symbol` is such as `+=`.
bool IsAugmentation(std::string_view symbol) {
  return symbol.ends_with('=') && Precedence(symbol) == 0 &&
         Precedence(symbol.substr(0, symbol.size() - 1)) != 0;
}

// Makes the block's `return`, if it has one, an assignment that is the result of `outer`.
std::vector<Statement> Within(Block& outer, Block inner) {
  if (inner.result) {
    outer.result = {Form::kName, inner.result->offset, std::string(kReturned)};
    inner.statements.push_back(
        {.offset = inner.result->offset, .target = outer.result, .value = inner.result});
  }
  return std::move(inner.statements);
}

class Parser : ExpressionParser {
 public:
  explicit Parser(Tokens tokens) : ExpressionParser(tokens) {}

  Expression Setting() {
    Name();
    Expect("=");
    return WholeLine();
  }

  Expression WholeLine() {
    Expression value = Sequence();
    Expect(TokenKind::kNewline, "the end of the statement");
    if (!AtEnd()) {
      Unexpected("nothing more");
    }
    return value;
  }

  Class Model() {
    if (Peek().text == "class") {
      return ClassAt(0);
    }
    Class model{.offset = Peek().offset};
    model.methods.push_back(Function(1));
    return model;
  }

 private:
  void CheckNesting(int depth) const {
    if (depth > ir::kMaxNesting + 1) {
      FailAt(Peek().offset, "blocks and functions nest more than {} deep", ir::kMaxNesting);
    }
  }

  Class ClassAt(int depth) {
    CheckNesting(depth);
    Expect("class");
    Class model{.offset = Peek().offset};
    // PyTorch prints this name for the graph of a lambda.
    if (Accept("<")) {
      Expect("lambda");
      Expect(">");
    } else {
      model.name = Name();
    }
    Expect("(");
    if (Accept("torch")) {
      Expect(".");
    }
    Expect("nn");
    Expect(".");
    model.base = Peek().text == "Sequential" ? "Sequential" : "Module";
    Expect(model.base);
    Accept(",");
    Expect(")");
    Expect(":");
    OpenBlock();
    while (Peek().kind != TokenKind::kDedent) {
      if (Peek().text == "class") {
        model.classes.push_back(ClassAt(depth + 1));
      } else if (Accept("pass")) {
        Expect(TokenKind::kNewline, "the end of the statement");
      } else {
        model.methods.push_back(Function(depth + 1));
      }
    }
    Skip(1);
    return model;
  }

  void OpenBlock() {
    Expect(TokenKind::kNewline, "a new line");
    Expect(TokenKind::kIndent, "an indented block");
    if (Peek().kind == TokenKind::kString && !IsLetter(Peek().text[0]) &&
        Peek(1).kind == TokenKind::kNewline) {
      Skip(2);
    }
  }

  std::vector<Parameter> Parameters() {
    std::vector<Parameter> parameters;
    bool keyword_only = false;
    Expect("(");
    while (!Accept(")")) {
      if (!keyword_only && Accept("*")) {
        Expect(",");
        keyword_only = true;
      }
      Parameter parameter{.offset = Peek().offset, .keyword_only = keyword_only};
      parameter.name = Name();
      if (Accept(":")) {
        parameter.annotation = Single();
      }
      if (Peek().text == "=" ||
          (!keyword_only && !parameters.empty() && parameters.back().default_value)) {
        Expect("=");
        parameter.default_value = Single();
      }
      parameters.push_back(std::move(parameter));
      if (Peek().text != ")") {
        Expect(",");
      }
    }
    return parameters;
  }

  Definition Function(int depth) {
    Expect("def");
    Definition function{.offset = Peek().offset};
    function.name = Name();
    function.parameters = Parameters();
    if (Accept("->")) {
      function.annotation = Single();
    }
    Block body = Suite(depth);
    if (!body.result && function.name != "__init__") {
      FailAt(function.offset, "this function does not end with a return statement");
    }
    function.body = std::move(body.statements);
    function.result = std::move(body.result).value_or(Expression{.text = "None"});
    return function;
  }

  // From a colon to the end of the block that it opens.
  Block Suite(int depth) {
    CheckNesting(depth);
    Expect(":");
    Block block;
    if (Peek().kind != TokenKind::kNewline) {
      Line(block);
      return block;
    }
    OpenBlock();
    block = RestOfBlock(depth);
    Expect(TokenKind::kDedent, "the function to end at its return statement");
    return block;
  }

  Block RestOfBlock(int depth) {
    CheckNesting(depth);
    Block block;
    while (!block.result && Peek().kind != TokenKind::kDedent) {
      if (Peek().text == "def") {
        block.statements.push_back({Kind::kDefinition, Peek().offset});
        block.statements.back().definition.push_back(Function(depth + 1));
      } else if (Accept("with")) {
        With(block, depth + 1);
      } else if (Accept("if")) {
        If(block, depth + 1);
      } else if (Accept("for")) {
        block.statements.push_back(For(depth + 1));
      } else {
        Line(block);
      }
    }
    return block;
  }

  // If only the first branch returns, the rest of the outer block is the other branch.
  void If(Block& outer, int depth) {
    Statement statement{.kind = Kind::kIf, .offset = Peek().offset, .value = Single()};
    Block then = Suite(depth);
    Block otherwise;
    if (Accept("elif")) {
      If(otherwise, depth + 1);
    } else if (Accept("else")) {
      otherwise = Suite(depth);
    } else if (then.result) {
      otherwise = RestOfBlock(depth);
    }
    if (then.result.has_value() != otherwise.result.has_value()) {
      FailAt(statement.offset, "if one branch returns, then so must the other");
    }
    statement.block = Within(outer, std::move(then));
    statement.otherwise = Within(outer, std::move(otherwise));
    outer.statements.push_back(std::move(statement));
  }

  Statement For(int depth) {
    Statement loop{Kind::kFor, Peek().offset, Sequence()};
    Expect("in");
    loop.value = Single();
    Block body = Suite(depth);
    if (body.result) {
      FailAt(body.result->offset, "a loop may not return");
    }
    loop.block = std::move(body.statements);
    return loop;
  }

  void With(Block& outer, int depth) {
    Expression header = Sequence();
    std::vector<Expression> contexts =
        header.form == Form::kTuple ? std::move(header.items) : std::vector{std::move(header)};
    Block inner{Within(outer, Suite(depth + static_cast<int>(contexts.size()) - 1))};
    for (; !contexts.empty(); contexts.pop_back()) {
      Statement with{.kind = Kind::kWith,
                     .offset = contexts.back().offset,
                     .value = std::move(contexts.back()),
                     .block = std::exchange(inner.statements, {})};
      inner.statements.push_back(std::move(with));
    }
    std::ranges::move(inner.statements, std::back_inserter(outer.statements));
  }

  // Statements with semicolons between them.
  void Line(Block& block) {
    do {
      const size_t offset = Peek().offset;
      if (Accept("return")) {
        const bool bare = Peek().kind == TokenKind::kNewline;
        block.result = bare ? Expression{Form::kName, offset, "None"} : Sequence();
      } else if (Accept("del")) {
        block.statements.push_back({Kind::kDelete, offset, Sequence()});
      } else if (IsKeyword(Peek().text) && Peek().text != "pass") {
        Unexpected("an assignment, a call, a function, `for`, `if`, `with`, `del` or `return`");
      } else if (!Accept("pass")) {
        Assignment(block.statements);
      }
    } while (Accept(";") && !block.result && Peek().kind != TokenKind::kNewline);
    Expect(TokenKind::kNewline, "the end of the statement");
  }

  void Assignment(std::vector<Statement>& statements) {
    const size_t offset = Peek().offset;
    std::vector<Expression> parts;
    parts.push_back(Sequence());
    if (const Token& symbol = Peek(); IsAugmentation(symbol.text)) {
      Skip(1);
      Expression value{
          Form::kOperation, symbol.offset, std::string(symbol.text), {parts[0], Sequence()}};
      statements.push_back({.offset = offset, .target = parts[0], .value = std::move(value)});
      return;
    }
    Statement statement{.offset = offset};
    if (Accept(":")) {
      statement.annotation = Single();
    }
    while (Accept("=")) {
      parts.push_back(Sequence());
    }
    if (parts.size() > 1 || !statement.annotation) {
      statement.value = std::move(parts.back());
      parts.pop_back();
    }
    if (parts.size() > 1 && parts[0].form != Form::kName) {
      FailAt(offset, "a chain of assignments must start with a variable");
    }
    if (!parts.empty()) {
      statement.target = parts[0];
    }
    statements.push_back(std::move(statement));
    for (size_t i = 1; i < parts.size(); ++i) {
      statements.push_back({.offset = parts[i].offset, .target = parts[i], .value = parts[0]});
    }
  }
};

}  // namespace

std::vector<Tokens> SplitStatements(Tokens file) {
  std::vector<Tokens> statements;
  const bool documented = file[0].kind == TokenKind::kString && !IsLetter(file[0].text[0]) &&
                          file[1].kind == TokenKind::kNewline;
  size_t start = documented ? 2 : 0;
  int depth = 0;
  for (size_t i = start; file[i].kind != TokenKind::kEnd; ++i) {
    const TokenKind kind = file[i].kind;
    depth += kind == TokenKind::kIndent ? 1 : kind == TokenKind::kDedent ? -1 : 0;
    const bool ends_line = kind == TokenKind::kNewline || kind == TokenKind::kDedent;
    if (ends_line && depth == 0 && file[i + 1].kind != TokenKind::kIndent) {
      statements.push_back(file.subspan(start, i + 1 - start));
      start = i + 1;
    }
  }
  return statements;
}

std::span<const Expression> Items(const Expression& tuple_or_one) {
  return tuple_or_one.form == Form::kTuple ? std::span(tuple_or_one.items)
                                           : std::span(&tuple_or_one, 1);
}

std::string DottedName(const Expression& expression) {
  if (expression.form != Form::kMember) {
    return expression.form == Form::kName ? expression.text : "";
  }
  const std::string owner = DottedName(expression.items[0]);
  return owner.empty() ? "" : Format("{}.{}", owner, expression.text);
}

Expression ParseSetting(Tokens statement) {
  return Parser(statement).Setting();
}

Class ParseModel(Tokens statement) {
  return Parser(statement).Model();
}

Expression ParseExpression(std::string_view text) {
  const std::vector<Token> tokens = Tokenize(text);
  return Parser(tokens).WholeLine();
}

}  // namespace gconv::readable
