#pragma once

#include <span>

#include "trace/rules/rules.h"

// Casts, and the operators on quantised and narrow numbers.

namespace gconv::trace {

std::span<const RuleRow> CastRules();
std::span<const RuleRow> ConversionRules();
std::span<const RuleRow> IntegerProductRules();

// onnxruntime's own.
std::span<const RuleRow> MicrosoftBlockRules();
std::span<const RuleRow> MicrosoftConversionRules();
std::span<const RuleRow> MicrosoftIntegerProductRules();
std::span<const RuleRow> MicrosoftLayerRules();
std::span<const RuleRow> MicrosoftNetworkRules();

// All of the above.
std::span<const Family> QuantizedFamilies();

}  // namespace gconv::trace
