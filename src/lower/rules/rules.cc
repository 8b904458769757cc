#include "lower/rules/rules.h"

#include <array>
#include <string>
#include <unordered_map>

#include "base/format.h"

namespace gconv::lower {
namespace {

constexpr std::array kFamilies = {
    ActivationRules,     //
    ArithmeticRules,     //
    AttentionRules,      //
    CheckRules,          //
    ComplexRules,        //
    ConvolutionRules,    //
    CreationRules,       //
    EinsumRules,         //
    EmbeddingRules,      //
    FourierRules,        //
    IndexingRules,       //
    JoiningRules,        //
    LogicRules,          //
    LossRules,           //
    MathRules,           //
    NormalizationRules,  //
    NumberRules,         //
    PaddingRules,        //
    PoolingRules,        //
    MatMulRules,         //
    RecurrentRules,      //
    ReductionRules,      //
    RegionRules,         //
    ReorderingRules,     //
    ResamplingRules,     //
    ScatterRules,        //
    SortingRules,        //
    ViewRules,           //
};

}  // namespace

Rule FindRule(const ir::OpName& op, bool has_complex_operand) {
  static const auto rules = [] {
    std::unordered_map<std::string_view, Rule> by_name;
    for (const auto family : kFamilies) {
      for (const RuleRow& row : family()) {
        by_name.emplace(row.name, row.rule);
      }
    }
    return by_name;
  }();
  const std::string name =
      Format("{}{}{}{}", op.domain == ir::kAtenDomain ? "" : op.domain + "::", op.name,
             op.overload.empty() ? "" : ".", op.overload);
  for (const RuleRow& row : has_complex_operand ? ComplexOverrides() : std::span<RuleRow>()) {
    if (row.name == name) {
      return row.rule;
    }
  }
  const auto found = rules.find(name);
  return found != rules.end() ? found->second : nullptr;
}

}  // namespace gconv::lower
