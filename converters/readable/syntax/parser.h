#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "converters/readable/syntax/expression_parser.h"

// These check the grammar alone, and throw SourceError. No tree they return is deep.

namespace gconv::readable {

// Splits a file into its top-level statements, each with the block that it opens, and drops the
// docstring. Each ends with a kNewline or a kDedent.
std::vector<Tokens> SplitStatements(Tokens file);

// The value in a top-level statement `NAME = value`.
Expression ParseSetting(Tokens statement);

// A top-level statement `class Name(torch.nn.Module): ...`, or a function as its only method.
Class ParseModel(Tokens statement);

// Text that is one expression.
Expression ParseExpression(std::string_view text);

// The items of a tuple, or else the expression alone.
std::span<const Expression> Items(const Expression& tuple_or_one);

// Such as "torch.nn.functional.relu", or "" for an expression of another kind.
std::string DottedName(const Expression& expression);

}  // namespace gconv::readable
