#include "trace/rules/microsoft/microsoft.h"

#include <array>

namespace gconv::trace {

std::span<const Family> MicrosoftFamilies() {
  static constexpr auto kFamilies = std::to_array<Family>({
      {FusedActivationRules, kMicrosoftDomain},
      {FusedAttentionRules, kMicrosoftDomain},
      {FusedLinearRules, kMicrosoftDomain},
      {FusedNormalizationRules, kMicrosoftDomain},
      {GroupQueryAttentionRules, kMicrosoftDomain},
      {UnofficialRules},
  });
  return kFamilies;
}

}  // namespace gconv::trace
