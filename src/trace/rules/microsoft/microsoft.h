#pragma once

#include <span>

#include "trace/rules/rules.h"

// The fused float operators that onnxruntime's optimisers write. Their meaning is that of its CPU
// kernels, where it has them.

namespace gconv::trace {

std::span<const RuleRow> FusedActivationRules();
std::span<const RuleRow> FusedAttentionRules();
std::span<const RuleRow> FusedLinearRules();
std::span<const RuleRow> FusedNormalizationRules();
std::span<const RuleRow> GroupQueryAttentionRules();

// No part of ONNX, though onnxruntime puts them in ONNX's domain.
std::span<const RuleRow> UnofficialRules();

// All of the above.
std::span<const Family> MicrosoftFamilies();

}  // namespace gconv::trace
