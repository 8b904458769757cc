#pragma once

#include <optional>
#include <string>

#include "converters/readable/syntax/syntax.h"

// Patterns of syntax that mean the same wherever they stand. Failures throw SourceError.

namespace gconv::readable::onnx {

// The operator's or attribute's name that an identifier stands for.
std::string Decoded(const Expression& member_or_keyword);

// The path of `self.layer1[0].weight`, or nothing for an expression of another kind.
std::optional<std::string> ReadPath(const Expression& expression);

// Whether it is such as `onnx = Opset("onnx", 18)`.
inline bool IsOpset(const Statement& statement) {
  return statement.value && statement.value->IsCallOf("Opset");
}

// The fallback in the statement `name = default(name, fallback)`, or null for any other.
const Expression* ReadDefault(const Statement& statement);

}  // namespace gconv::readable::onnx
