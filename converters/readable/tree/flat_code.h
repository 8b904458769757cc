#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "converters/readable/syntax/syntax.h"

// A graph as one statement for each operator, which is what a dialect hands over to be printed.
// Each of its variables is assigned once, and is written as `%` and a number.

namespace gconv::readable::tree {

struct Variable {
  std::string hint;
  std::string kind;                // A variable may take over the name of another of its kind.
  std::string name;                // If the root's method must call it this.
  std::vector<std::string> paths;  // Of a weight, and of all that are tied to it.
  bool is_input = false;
};

struct Argument {
  size_t variable;
  std::string parameter;
};

// Where the model says that it called a submodule, and with what.
struct CallStart {
  std::string path;
  std::vector<Argument> arguments;
};

struct Step {
  Statement statement;      // With its origin.
  std::vector<Step> block;  // Of a `with`, in place of the statement's own.
  std::vector<CallStart> starts;
};

// One graph of one of the root's methods.
struct Variant {
  Definition header;  // The name, the parameters, and the statements that check and unpack those.
  std::optional<Expression> condition;  // Under which a call takes it, if another follows.
  std::optional<bool> mode;             // The root's `training`, unless the graph holds for both.
  std::function<bool(const std::string&)> is_training;  // By a module's path.
  std::vector<Variable> variables;
  std::vector<Step> steps;
  Expression result;
};

inline Expression VariableOf(size_t number) {
  return {.text = "%" + std::to_string(number)};
}

inline std::optional<size_t> NumberOfVariable(std::string_view name) {
  return name.starts_with('%') ? std::optional(std::stoul(std::string(name.substr(1))))
                               : std::nullopt;
}

// Calls `visit` on each expression that is a variable, in the order of evaluation. `Tree` is
// Expression or const Expression.
template <typename Tree, typename Visit>
void ForEachVariable(Tree& code, const Visit& visit) {
  if (const auto number = code.form == Form::kName ? NumberOfVariable(code.text) : std::nullopt) {
    visit(code, *number);
    return;
  }
  for (auto& item : code.items) {
    ForEachVariable(item, visit);
  }
}

// Calls `visit` on the value and the target of the statement, and of all that are in it.
template <typename AnyStatement, typename Visit>
void ForEachPart(AnyStatement& statement, const Visit& visit) {
  for (auto* part : {&statement.value, &statement.target}) {
    if (*part) {
      visit(**part);
    }
  }
  for (auto& inner : statement.block) {
    ForEachPart(inner, visit);
  }
  for (auto& nested : statement.definition) {
    for (auto& inner : nested.body) {
      ForEachPart(inner, visit);
    }
  }
}

}  // namespace gconv::readable::tree
