#include "plan/rules/quantized/quantized.h"

#include <array>

namespace gconv::plan {

std::span<const Family> QuantizedFamilies() {
  static constexpr auto kFamilies = std::to_array<Family>({{CastRules}});
  return kFamilies;
}

}  // namespace gconv::plan
