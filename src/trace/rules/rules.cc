#include "trace/rules/rules.h"

#include <array>
#include <unordered_map>

namespace gconv::trace {
namespace {

// onnxruntime's own operators.
constexpr std::string_view kMicrosoftDomain = "com.microsoft";

struct Family {
  const RuleTable* rows;
  std::string_view domain = ir::kOnnxDomain;
};

constexpr auto kFamilies = std::to_array<Family>({
    {&kActivationRules},
    {&kAttentionRules},
    {&kConvolutionRules},
    {&kCreationRules},
    {&kEinsumRules},
    {&kFlexAttentionRules, "ai.onnx.preview"},
    {&kIndexingRules},
    {&kLinearRules},
    {&kLinearAttentionRules},
    {&kMathRules},
    {&kNormalizationRules},
    {&kOptimizerRules, "ai.onnx.preview.training"},
    {&kOrderingRules},
    {&kPaddingRules},
    {&kPoolingRules},
    {&kRecurrentRules},
    {&kReductionRules},
    {&kRoiPoolingRules},
    {&kResamplingRules},
    {&kSamplingRules},
    {&kShapeRules},
    {&kSignalRules},
    {&kFusedActivationRules, kMicrosoftDomain},
    {&kFusedAttentionRules, kMicrosoftDomain},
    {&kFusedLinearRules, kMicrosoftDomain},
    {&kFusedNormalizationRules, kMicrosoftDomain},
    {&kGroupQueryAttentionRules, kMicrosoftDomain},
    {&kUnofficialRules},
    {&kCastRules},
    {&kQuantizeLinearRules},
    {&kIntegerMatMulRules},
    {&kMicrosoftBlockRules, kMicrosoftDomain},
    {&kMicrosoftQuantizeLinearRules, kMicrosoftDomain},
    {&kMicrosoftIntegerMatMulRules, kMicrosoftDomain},
    {&kMicrosoftQLinearRules, kMicrosoftDomain},
    {&kMicrosoftQuantizedLayerRules, kMicrosoftDomain},
});

using RulesByName = std::unordered_map<std::string_view, Rule>;

std::unordered_map<std::string_view, RulesByName> RulesByDomain() {
  std::unordered_map<std::string_view, RulesByName> domains;
  for (const Family& family : kFamilies) {
    for (const RuleRow& row : *family.rows) {
      domains[family.domain].emplace(row.name, row.rule);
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
