#include "lower/rules/rules.h"

#include <array>
#include <span>
#include <string>
#include <unordered_map>

#include "ir/pytorch.h"
#include "lower/number_ops.h"
#include "lower/op_traits.h"

namespace gconv::lower {
namespace {

constexpr std::array kFamilies = {
    ActivationRules,       //
    ArithmeticRules,       //
    AttentionRules,        //
    CalculusRules,         //
    CheckRules,            //
    ComplexRules,          //
    ConvolutionRules,      //
    CreationRules,         //
    DetectionRules,        //
    EinsumRules,           //
    EmbeddingRules,        //
    FourierRules,          //
    IndexingRules,         //
    JoiningRules,          //
    LinearAlgebraRules,    //
    LogicRules,            //
    LossRules,             //
    MathRules,             //
    NormalizationRules,    //
    NumberRules,           //
    PaddingRules,          //
    PoolingRules,          //
    MatMulRules,           //
    QuantizationRules,     //
    RandomRules,           //
    RecurrentRules,        //
    ReductionRules,        //
    RegionRules,           //
    ReorderingRules,       //
    ResamplingRules,       //
    ScatterRules,          //
    SortingRules,          //
    SpecialFunctionRules,  //
    StatisticsRules,       //
    ViewRules,             //
};

using RuleIndex = std::unordered_map<std::string_view, Rule>;

RuleIndex IndexByName(std::span<std::vector<RuleRow> (*const)()> families) {
  RuleIndex index;
  for (const auto family : families) {
    for (const RuleRow& row : family()) {
      index.emplace(row.name, row.rule);
    }
  }
  return index;
}

}  // namespace

Rule FindRule(const ir::OpName& op, bool has_complex_operand) {
  static const RuleIndex rules = IndexByName(kFamilies);
  static const RuleIndex overrides = IndexByName(std::array{ComplexOverrides});
  const std::string name = QualifiedName(op) + (op.overload.empty() ? "" : "." + op.overload);
  if (has_complex_operand && overrides.contains(name)) {
    return overrides.at(name);
  }
  if (const auto found = rules.find(name); found != rules.end()) {
    return found->second;
  }
  const bool is_python = op.domain == ir::kPythonDomain && op.overload.empty();
  return is_python && IsNumberOperator(op.name) ? PythonOperator : nullptr;
}

}  // namespace gconv::lower
