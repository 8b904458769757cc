#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "trace/rules/call.h"

// ONNX operators as prim expressions. To add one, write its rule and add a row to its table.

namespace gconv::trace {

// A rule's results, in order. It may leave off those at the end that it does not support.
class Results {
 public:
  // NOLINTBEGIN(google-explicit-constructor): most rules return a single value.
  Results(Value value) : values_{value} {}
  Results(std::vector<Value> values) : values_(std::move(values)) {}
  // NOLINTEND(google-explicit-constructor)

  const std::vector<Value>& values() const { return values_; }

 private:
  std::vector<Value> values_;
};

using Rule = Results (*)(Call& call);

struct RuleRow {
  std::string_view name;
  Rule rule;
};

using RuleTable = std::initializer_list<RuleRow>;

extern const RuleTable kActivationRules;
extern const RuleTable kAttentionRules;
extern const RuleTable kConvolutionRules;
extern const RuleTable kCreationRules;
extern const RuleTable kEinsumRules;
extern const RuleTable kFlexAttentionRules;
extern const RuleTable kIndexingRules;
extern const RuleTable kLinearRules;
extern const RuleTable kLinearAttentionRules;
extern const RuleTable kMathRules;
extern const RuleTable kNormalizationRules;
extern const RuleTable kOptimizerRules;
extern const RuleTable kOrderingRules;
extern const RuleTable kPaddingRules;
extern const RuleTable kPoolingRules;
extern const RuleTable kRecurrentRules;
extern const RuleTable kReductionRules;
extern const RuleTable kRoiPoolingRules;
extern const RuleTable kResamplingRules;
extern const RuleTable kSamplingRules;
extern const RuleTable kShapeRules;
extern const RuleTable kSignalRules;

// microsoft/: the fused float operators that onnxruntime's optimisers write. Their meaning is that
// of its CPU kernels, where it has them.
extern const RuleTable kFusedActivationRules;
extern const RuleTable kFusedAttentionRules;
extern const RuleTable kFusedLinearRules;
extern const RuleTable kFusedNormalizationRules;
extern const RuleTable kGroupQueryAttentionRules;
extern const RuleTable kUnofficialRules;  // No part of ONNX, but in ONNX's domain.

// quantized/: casts, and the operators on quantised, float8 and sub-byte tensors.
extern const RuleTable kCastRules;
extern const RuleTable kQuantizeLinearRules;
extern const RuleTable kIntegerMatMulRules;
extern const RuleTable kMicrosoftBlockRules;
extern const RuleTable kMicrosoftQuantizeLinearRules;
extern const RuleTable kMicrosoftIntegerMatMulRules;
extern const RuleTable kMicrosoftQLinearRules;
extern const RuleTable kMicrosoftQuantizedLayerRules;

// The operator's rule, or null.
Rule FindRule(const ir::OpName& op);

}  // namespace gconv::trace
