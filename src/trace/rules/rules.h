#pragma once

#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "trace/rules/call.h"

// ONNX operators as prim expressions. To add one, write its rule and add a row to its family.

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

// onnxruntime's own operators.
inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";

struct Family {
  std::span<const RuleRow> (*rows)();
  std::string_view domain = ir::kOnnxDomain;
};

std::span<const RuleRow> ActivationRules();
std::span<const RuleRow> AttentionRules();
std::span<const RuleRow> ConvolutionRules();
std::span<const RuleRow> CreationRules();
std::span<const RuleRow> EinsumRules();
std::span<const RuleRow> FlexAttentionRules();
std::span<const RuleRow> IndexingRules();
std::span<const RuleRow> LinearRules();
std::span<const RuleRow> LinearAttentionRules();
std::span<const RuleRow> MathRules();
std::span<const RuleRow> NormalizationRules();
std::span<const RuleRow> OptimizerRules();
std::span<const RuleRow> OrderingRules();
std::span<const RuleRow> PaddingRules();
std::span<const RuleRow> PoolingRules();
std::span<const RuleRow> RecurrentRules();
std::span<const RuleRow> ReductionRules();
std::span<const RuleRow> RegionRules();
std::span<const RuleRow> ResamplingRules();
std::span<const RuleRow> SamplingRules();
std::span<const RuleRow> ShapeRules();
std::span<const RuleRow> SignalRules();

// The operator's rule, or null.
Rule FindRule(const ir::OpName& op);

}  // namespace gconv::trace
