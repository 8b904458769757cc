#pragma once

#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "lower/call.h"
#include "lower/ops.h"

// PyTorch's operators as ONNX's. To add one, write its rule and add a row to its family.
//
// A rule sees a pure graph: `relu_` has become `relu`, and autocast has become casts. Its results
// must have the dtypes and ranks that PyTorch gives, which are checked against the recorded ones.

namespace gconv::lower {

// A rule's results, in order. It may leave off those at the end that it does not support, and the
// node is then refused only if one of them is read.
class Results {
 public:
  // NOLINTBEGIN(google-explicit-constructor): most rules return a single value.
  Results(Value value) : values_{value} {}
  Results(std::vector<Value> values) : values_(std::move(values)) {}
  Results(const Complex& value) : values_{value.real}, imaginary_parts_{value.imaginary} {}
  // NOLINTEND(google-explicit-constructor)
  Results(std::vector<Value> real_parts, std::vector<Value> imaginary_parts)
      : values_(std::move(real_parts)), imaginary_parts_(std::move(imaginary_parts)) {}

  const std::vector<Value>& values() const { return values_; }
  // Empty unless the results are complex.
  const std::vector<Value>& imaginary_parts() const { return imaginary_parts_; }

 private:
  std::vector<Value> values_;
  std::vector<Value> imaginary_parts_;
};

using Rule = Results (*)(Call& call);

struct RuleRow {
  // "relu" or "add.Tensor" for aten. Any other domain comes first, as in "python::add".
  std::string_view name;
  Rule rule;
};

std::span<const RuleRow> ActivationRules();
std::span<const RuleRow> ArithmeticRules();
std::span<const RuleRow> AttentionRules();
std::span<const RuleRow> CheckRules();
std::span<const RuleRow> ComplexRules();
std::span<const RuleRow> ConvolutionRules();
std::span<const RuleRow> CreationRules();
std::span<const RuleRow> EinsumRules();
std::span<const RuleRow> EmbeddingRules();
std::span<const RuleRow> FourierRules();
std::span<const RuleRow> IndexingRules();
std::span<const RuleRow> JoiningRules();
std::span<const RuleRow> LogicRules();
std::span<const RuleRow> LossRules();
std::span<const RuleRow> MathRules();
std::span<const RuleRow> NormalizationRules();
std::span<const RuleRow> NumberRules();
std::span<const RuleRow> PaddingRules();
std::span<const RuleRow> PoolingRules();
std::span<const RuleRow> MatMulRules();
std::span<const RuleRow> RecurrentRules();
std::span<const RuleRow> ReductionRules();
std::span<const RuleRow> RegionRules();
std::span<const RuleRow> ReorderingRules();
std::span<const RuleRow> ResamplingRules();
std::span<const RuleRow> ScatterRules();
std::span<const RuleRow> SortingRules();
std::span<const RuleRow> ViewRules();

// The rules that replace some of those above when an operand is complex.
std::span<const RuleRow> ComplexOverrides();

// The operator's rule, or null.
Rule FindRule(const ir::OpName& op, bool has_complex_operand = false);

}  // namespace gconv::lower
