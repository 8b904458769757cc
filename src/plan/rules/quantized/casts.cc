// Casts.

#include <array>

#include "base/elements.h"
#include "plan/rules/quantized/quantized.h"
#include "prim/elementwise.h"

namespace gconv::plan {
namespace {

Value CastInput(Call& call, DType dtype) {
  // These apply only to 8-bit floats, which Cast refuses.
  call.Ignore("saturate");
  call.Ignore("round_mode");
  return Cast(call.Input(0), dtype);
}

Results CastTo(Call& call) {
  return CastInput(call, Required(DTypeFromCode(call.Int("to")), "dtype"));
}

Results CastLike(Call& call) {
  return CastInput(call, call.Input(1).dtype());
}

constexpr auto kRules = std::to_array<RuleRow>({{"Cast", CastTo}, {"CastLike", CastLike}});

}  // namespace

std::span<const RuleRow> CastRules() {
  return kRules;
}

}  // namespace gconv::plan
