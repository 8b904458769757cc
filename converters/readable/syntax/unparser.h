#pragma once

#include <span>
#include <string>
#include <vector>

#include "converters/readable/syntax/layout.h"
#include "converters/readable/syntax/syntax.h"

// Syntax trees as code, which the parser reads back as the same trees.

namespace gconv::readable {

Expression NameOf(std::string name);
Expression NumberOf(int64_t number);
Expression StringOf(std::string text);
Expression CallOf(Expression callee, std::vector<Expression> arguments);
// `owner.name`, or a call of `getattr` if Python could not take that.
Expression AttributeOf(Expression owner, const std::string& name);
Statement AssignmentOf(Expression target, Expression value);

Code Unparse(const Expression& expression);
std::string TextOf(const Expression& expression);
std::string StatementLines(std::span<const Statement> statements, size_t indent);
// Its `return` is among its statements, as an assignment to kReturned.
std::string DefinitionLines(const Definition& definition, size_t indent);

}  // namespace gconv::readable
