#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "converters/readable/aten/normal_form.h"
#include "converters/readable/syntax/syntax.h"
#include "ir/function.h"

namespace gconv::readable::aten {

// Spells operators as people do: `x + y`, `x.view(2, 3)`, `F.gelu(x)`. It tries the usual ways in
// turn, and takes the first that the interpreter reads back as the same node.
class Speller {
 public:
  explicit Speller(const ir::Function& function) : function_(function), effects_(function) {}

  // Nothing, if the node has no such spelling. `operand` gives the code for a value.
  std::optional<Expression> Spell(const ir::Node& node,
                                  const std::function<Expression(ir::ValueId)>& operand);

 private:
  const ir::Function& function_;
  Effects effects_;
  std::unordered_map<std::string, std::optional<Expression>> known_;
};

// Parses code in which `v0`, `v1` and so on stand for the operands.
Expression ParseWithOperands(std::string_view text, std::span<const Expression> operands);
std::string OperandName(size_t position);

}  // namespace gconv::readable::aten
