#pragma once

#include <string_view>
#include <vector>

#include "converters/readable/syntax/expression_parser.h"

// These check the grammar alone, and throw SourceError. No tree they return is deep.

namespace gconv::readable {

// Splits a file into its top-level statements, each with the block that it opens, and drops the
// docstring. Each ends with a kNewline or a kDedent.
std::vector<Tokens> SplitStatements(Tokens file);

// A top-level function, class or assignment, with its decorators.
struct Named {
  std::string_view name;
  std::string_view text;
  Tokens tokens;  // They end with a kNewline.
};

// Those in one of gconv's own Python files, whose `text` has these `tokens`.
std::vector<Named> SplitDefinitions(std::string_view text, Tokens tokens);

// The value in a top-level statement `NAME = value`.
Expression ParseSetting(Tokens statement);

// A top-level statement `class Name(torch.nn.Module): ...`, or a function as its only method.
Class ParseModel(Tokens statement);

// Text that is one expression.
Expression ParseExpression(std::string_view text);

}  // namespace gconv::readable
