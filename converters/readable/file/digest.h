#pragma once

#include <string>

#include "converters/readable/syntax/parser.h"

namespace gconv::readable {

// A digest of a top-level statement that no formatter changes. It passes over comments,
// docstrings, line breaks, the kind of quotes, and commas and parentheses that mean nothing.
// Digests are stored, so their rule must never change within a version of the format.
std::string Digest(Tokens statement);

}  // namespace gconv::readable
