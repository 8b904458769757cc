#pragma once

#include <string_view>

#include "ir/type.h"

namespace gconv::pt2 {

// Restates sympy's srepr as a formula: "FloorDiv(Symbol('s0', integer=True), Integer(2))" becomes
// "s0 // 2". A size that is very long, or uses a function that formulas lack, is unknown.
// Malformed text throws kBadFile.
ir::Dim ParseSize(std::string_view srepr);

}  // namespace gconv::pt2
