#include "trace/rules/quantized/quantized.h"

#include <array>

namespace gconv::trace {

std::span<const Family> QuantizedFamilies() {
  static constexpr auto kFamilies = std::to_array<Family>({
      {CastRules},
      {ConversionRules},
      {IntegerProductRules},
      {MicrosoftBlockRules, kMicrosoftDomain},
      {MicrosoftConversionRules, kMicrosoftDomain},
      {MicrosoftIntegerProductRules, kMicrosoftDomain},
      {MicrosoftLayerRules, kMicrosoftDomain},
      {MicrosoftNetworkRules, kMicrosoftDomain},
  });
  return kFamilies;
}

}  // namespace gconv::trace
