#pragma once

#include <optional>
#include <span>
#include <string>

#include "converters/readable/syntax/syntax.h"

// Readings of the pieces of syntax that need no context. Failures throw SourceError.

namespace gconv::readable {

// The items of a tuple, or else the expression alone.
std::span<const Expression> Items(const Expression& tuple_or_one);

// The operator's or attribute's name that an identifier stands for.
std::string Decoded(const Expression& member_or_keyword);

// Such as "torch.nn.functional.relu", or "" for an expression of another kind.
std::string DottedName(const Expression& expression);

// The path of `self.layer1[0].weight`, or nothing for an expression of another kind.
std::optional<std::string> ReadPath(const Expression& expression);

// The fallback in the statement `name = default(name, fallback)`, or null for any other.
const Expression* ReadDefault(const Statement& statement);

}  // namespace gconv::readable
