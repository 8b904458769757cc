// Casts.

#include <algorithm>
#include <array>
#include <string>

#include "base/dtype.h"
#include "base/text.h"
#include "plan/rules/quantized/narrow.h"
#include "plan/rules/quantized/quantized.h"
#include "prim/bits.h"

namespace gconv::plan {
namespace {

Rounding ReadRounding(Call& call) {
  // In the order of Rounding::Direction.
  constexpr auto kNames = std::to_array<std::string_view>({"up", "down", "nearest"});
  const std::string name = call.String("round_mode", "up");
  const auto found = std::ranges::find(kNames, name);
  if (found == kNames.end()) {
    Fail(ErrorCode::kUnsupported, "gconv does not know the rounding {}", Quote(name));
  }
  return {call.Flag("saturate", true), static_cast<Rounding::Direction>(found - kNames.begin())};
}

DType ReadTarget(Call& call) {
  return Required(DTypeFromCode(call.Int("to")), "dtype");
}

Results CastTo(Call& call) {
  return Convert(call.Input(0), ReadTarget(call), ReadRounding(call));
}

Results CastLike(Call& call) {
  return Convert(call.Input(0), call.Input(1).dtype(), ReadRounding(call));
}

Results BitCast(Call& call) {
  const Value x = call.Input(0);
  const DType dtype = ReadTarget(call);
  if (BitWidth(dtype) != BitWidth(x.dtype())) {
    Fail(ErrorCode::kInvalidInput, "{} is not as wide as {}", DTypeName(dtype),
         DTypeName(x.dtype()));
  }
  return Reinterpret(x, {dtype, x.shape()});
}

constexpr auto kRules =
    std::to_array<RuleRow>({{"BitCast", BitCast}, {"Cast", CastTo}, {"CastLike", CastLike}});

}  // namespace

std::span<const RuleRow> CastRules() {
  return kRules;
}

}  // namespace gconv::plan
