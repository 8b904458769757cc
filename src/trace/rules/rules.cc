#include "trace/rules/rules.h"

#include <array>
#include <unordered_map>

#include "trace/rules/microsoft/microsoft.h"
#include "trace/rules/quantized/quantized.h"

namespace gconv::trace {
namespace {

constexpr auto kFamilies = std::to_array<Family>({
    {ActivationRules}, {AttentionRules},     {ConvolutionRules},
    {CreationRules},   {EinsumRules},        {FlexAttentionRules, "ai.onnx.preview"},
    {IndexingRules},   {LinearRules},        {LinearAttentionRules},
    {MathRules},       {NormalizationRules}, {OptimizerRules, "ai.onnx.preview.training"},
    {OrderingRules},   {PaddingRules},       {PoolingRules},
    {RecurrentRules},  {ReductionRules},     {RegionRules},
    {ResamplingRules}, {SamplingRules},      {ShapeRules},
    {SignalRules},
});

using RulesByName = std::unordered_map<std::string_view, Rule>;

std::unordered_map<std::string_view, RulesByName> RulesByDomain() {
  std::unordered_map<std::string_view, RulesByName> domains;
  for (const auto families :
       {std::span<const Family>(kFamilies), MicrosoftFamilies(), QuantizedFamilies()}) {
    for (const Family& family : families) {
      for (const RuleRow& row : family.rows()) {
        domains[family.domain].emplace(row.name, row.rule);
      }
    }
  }
  return domains;
}

}  // namespace

Rule FindRule(const ir::OpName& op) {
  static const auto domains = RulesByDomain();
  const auto domain = domains.find(op.domain);
  if (domain == domains.end()) {
    return nullptr;
  }
  const auto found = domain->second.find(op.name);
  return found != domain->second.end() ? found->second : nullptr;
}

}  // namespace gconv::trace
