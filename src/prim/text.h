#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "prim/graph.h"

namespace gconv::prim {

// Lists a graph for debugging, one node a line, with its label as a comment. Nothing parses the
// text. Only the constants of one element are read.
std::string ToText(const Graph& graph);

// Spells an op as a call with its attributes after the operands, such as "reduce(%2, kind=sum)".
std::string FormatCall(const Op& op, std::vector<std::string> operands);

// Spells one element of an arithmetic dtype. Floats get six significant digits.
std::string FormatScalar(DType dtype, const std::byte* element);

}  // namespace gconv::prim
