#pragma once

#include <span>

#include "plan/rules/rules.h"

// Casts, and the operators on quantised and narrow numbers.

namespace gconv::plan {

std::span<const RuleRow> CastRules();

// All of the above.
std::span<const Family> QuantizedFamilies();

}  // namespace gconv::plan
