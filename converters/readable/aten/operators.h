#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "converters/readable/aten/schemas.h"
#include "ir/graph.h"

// How code spells each of a PyTorch graph's operators, and which of them it may call at all.

namespace gconv::readable::aten {

// Takes an operator's domain, name and overload as strings, and gives a function that raises.
inline constexpr std::string_view kRefusedOperator = "refused_operator";

// One of Python's operators, and what it calls.
struct Infix {
  std::string_view symbol;
  size_t operands;
  std::string_view on_numbers;  // In kPythonDomain, and in Python's module `operator`.
  std::string_view on_tensors;  // In ATen.
  std::string_view mirrored;    // In ATen, with the operands swapped, if a number comes first.
};

std::span<const Infix> Infixes();
// Null if there is none.
const Infix* FindInfix(std::string_view symbol, size_t operands);
const Infix* FindInfix(const ir::OpName& op);

// An expression for the operator itself, overload and all. One that reaches files, the terminal or
// Python's own objects is spelled by kRefusedOperator, so that a model cannot make its code do so.
std::string CalleeCode(const ir::OpName& op);

// The operator that a dotted name stands for. Nothing for one that leaves its overload open.
std::optional<ir::OpName> ReadCallee(std::string_view dotted);

// Whether it is one of the support functions that check what a trace assumed.
bool IsCheck(std::string_view name);

Returns ReturnsOf(const ir::OpName& op);

// Whether the node is a mode, with just the arguments that a `with` block gives it.
bool IsWithBlock(const ir::Node& node);

inline ir::GraphId BlockOf(const ir::Node& with_block) {
  return std::get<ir::GraphId>(with_block.attributes[0].value);
}

}  // namespace gconv::readable::aten
