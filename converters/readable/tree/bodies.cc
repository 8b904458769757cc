#include "converters/readable/tree/bodies.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/ranges.h"
#include "converters/readable/syntax/parser.h"
#include "converters/readable/syntax/unparser.h"
#include "converters/readable/tree/local_names.h"
#include "converters/readable/tree/loops.h"

namespace gconv::readable::tree {
namespace {

// A statement grows to this. Its variables have no names yet, so each counts as long as the first
// parameter's, and no shorter than kShortName.
constexpr size_t kLongestNesting = 84;
constexpr size_t kShortName = 6;

// The offset of an expression that was a statement.
constexpr size_t kNested = SIZE_MAX;

size_t WidthOf(Expression code, size_t name_length) {
  ForEachVariable(code, [&](Expression& variable, size_t) { variable.text.resize(name_length); });
  return TextOf(code).size();
}

// The variable, if nothing in `code` is computed before it is read.
Expression* FindUnpreceded(Expression& code, const Expression& variable, bool& is_preceded) {
  is_preceded = is_preceded || code.offset == kNested;
  if (is_preceded || code == variable) {
    return is_preceded ? nullptr : &code;
  }
  for (Expression& item : code.items) {
    if (Expression* found = FindUnpreceded(item, variable, is_preceded)) {
      return found;
    }
  }
  return nullptr;
}

Expression TupleOrOne(std::span<const size_t> variables) {
  Expression tuple{Form::kTuple, 0, "", MapTo<Expression>(variables, VariableOf)};
  return variables.size() == 1 ? tuple.items[0] : tuple;
}

class BodyWriter {
 public:
  explicit BodyWriter(const Call& call) : call_(call), variables_(call.variant->variables) {}

  Definition Run(ModuleTree& modules, const IsReserved& is_reserved) {
    std::vector<Statement> body = StatementsOf(call_.items);
    Expression result = call_.results.empty() ? NameOf("None") : TupleOrOne(call_.results);
    result = call_.path.empty() ? call_.variant->result : result;
    WriteWeights(result);
    body.push_back(AssignmentOf(NameOf(std::string(kReturned)), std::move(result)));
    for (const Statement& statement : body) {
      ForEachPart(statement, [&](const Expression& part) {
        ForEachVariable(part, [&](auto&, size_t number) { ++mentions_[number]; });
      });
    }
    MarkIterations(body);
    Nest(body);

    LocalNames names(call_, std::move(hints_), is_reserved);
    Definition definition = names.Apply(body);
    JoinIterations(body, modules, [&](const std::string& hint) { return names.Unused(hint); });
    std::ranges::move(body, std::back_inserter(definition.body));
    return definition;
  }

 private:
  void WriteWeights(Expression& code) const {
    ForEachVariable(code, [&](Expression& variable, size_t number) {
      // Of several names, the nearest.
      std::optional<std::string_view> shortest;
      for (const std::string& path : variables_[number].paths) {
        const std::optional<std::string_view> within = PathWithin(call_.path, path);
        shortest = within && (!shortest || within->size() < shortest->size()) ? within : shortest;
      }
      if (shortest) {
        variable = MemberAt(*call_.module, *shortest);
      }
    });
  }

  std::vector<Statement> StatementsOf(std::span<const Item> items) {
    return MapTo<Statement>(items, [&](const Item& item) {
      Statement statement = item.call ? StatementOf(*item.call) : item.step->statement;
      ForEachPart(statement, [&](Expression& part) { WriteWeights(part); });
      statement.block = item.block.empty() ? statement.block : StatementsOf(item.block);
      return statement;
    });
  }

  Statement StatementOf(const Call& callee) {
    Expression method = MemberAt(*call_.module, *PathWithin(call_.path, callee.path));
    method = callee.method == "forward" ? method : AttributeOf(method, callee.method);
    Statement statement{.value = CallOf(std::move(method), {})};
    for (const Argument& argument : callee.arguments) {
      statement.value->items.push_back(VariableOf(argument.variable));
      std::string& parameter = hints_[argument.variable].parameter;
      parameter =
          parameter.empty() && argument.parameter != "input" ? argument.parameter : parameter;
    }
    for (const size_t result : callee.results) {
      hints_[result].module = callee.module->name;
    }
    if (!callee.results.empty()) {
      statement.target = TupleOrOne(callee.results);
    }
    return statement;
  }

  void Nest(std::vector<Statement>& statements) {
    std::vector<Statement> kept;
    for (Statement& statement : statements) {
      Nest(statement.block);
      for (Definition& nested : statement.definition) {
        Nest(nested.body);
      }
      while (statement.kind == Statement::Kind::kSimple && !kept.empty() &&
             MoveInto(kept.back(), statement)) {
        kept.pop_back();
      }
      kept.push_back(std::move(statement));
    }
    statements = std::move(kept);
  }

  // Puts the value of one statement in place of its variable in the next, if that reads well.
  bool MoveInto(Statement& earlier, Statement& later) {
    const auto sole_target = [](const Statement& statement) {
      return statement.kind == Statement::Kind::kSimple && statement.target
                 ? NumberOfVariable(statement.target->text)
                 : std::nullopt;
    };
    const size_t length =
        std::max(kShortName, call_.arguments.empty() ? 0 : call_.arguments[0].parameter.size());
    const std::optional<size_t> number = sole_target(earlier);
    if (!number || mentions_[*number] != 2 || earlier.annotation ||
        (call_.path.empty() && !variables_[*number].name.empty()) ||
        WidthOf(*earlier.value, length) + WidthOf(*later.value, length) > kLongestNesting) {
      return false;
    }
    bool is_preceded = false;
    Expression* place = FindUnpreceded(*later.value, *earlier.target, is_preceded);
    if (place == nullptr) {
      return false;
    }
    *place = *std::move(earlier.value);
    place->offset = kNested;
    if (const std::optional<size_t> outer = sole_target(later);
        outer && hints_[*outer].module.empty()) {
      hints_[*outer].module = hints_[*number].module;
    }
    return true;
  }

  const Call& call_;
  const std::vector<Variable>& variables_;
  std::unordered_map<size_t, size_t> mentions_;
  std::unordered_map<size_t, NameHints> hints_;
};

}  // namespace

Definition BodyOf(const Call& call, ModuleTree& modules, const IsReserved& is_reserved) {
  return BodyWriter(call).Run(modules, is_reserved);
}

}  // namespace gconv::readable::tree
