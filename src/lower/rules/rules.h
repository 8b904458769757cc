#pragma once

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

std::vector<RuleRow> ActivationRules();
std::vector<RuleRow> ArithmeticRules();
std::vector<RuleRow> AttentionRules();
std::vector<RuleRow> CalculusRules();
std::vector<RuleRow> CheckRules();
std::vector<RuleRow> ComplexRules();
std::vector<RuleRow> ConvolutionRules();
std::vector<RuleRow> CreationRules();
std::vector<RuleRow> DetectionRules();
std::vector<RuleRow> EinsumRules();
std::vector<RuleRow> EmbeddingRules();
std::vector<RuleRow> FourierRules();
std::vector<RuleRow> IndexingRules();
std::vector<RuleRow> JoiningRules();
std::vector<RuleRow> LinearAlgebraRules();
std::vector<RuleRow> LogicRules();
std::vector<RuleRow> LossRules();
std::vector<RuleRow> MathRules();
std::vector<RuleRow> NormalizationRules();
std::vector<RuleRow> NumberRules();
std::vector<RuleRow> PaddingRules();
std::vector<RuleRow> PoolingRules();
std::vector<RuleRow> MatMulRules();
std::vector<RuleRow> QuantizationRules();
std::vector<RuleRow> RandomRules();
std::vector<RuleRow> RecurrentRules();
std::vector<RuleRow> ReductionRules();
std::vector<RuleRow> RegionRules();
std::vector<RuleRow> ReorderingRules();
std::vector<RuleRow> ResamplingRules();
std::vector<RuleRow> ScatterRules();
std::vector<RuleRow> SortingRules();
std::vector<RuleRow> SpecialFunctionRules();
std::vector<RuleRow> StatisticsRules();
std::vector<RuleRow> ViewRules();

// The rules that replace some of those above when an operand is complex.
std::vector<RuleRow> ComplexOverrides();

// The rule for every operator of number_ops.h that has no row above.
Results PythonOperator(Call& call);

// The operator's rule, or null.
Rule FindRule(const ir::OpName& op, bool has_complex_operand = false);

}  // namespace gconv::lower
