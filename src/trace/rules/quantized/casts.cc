// Casts.

#include <array>

#include "base/dtype.h"
#include "prim/bits.h"
#include "trace/rules/arguments.h"
#include "trace/rules/quantized/low_precision.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

Rounding ReadRounding(Call& call) {
  using enum Rounding::Direction;
  constexpr auto kDirections = std::to_array<Choice<Rounding::Direction>>(
      {{"up", kUp}, {"down", kDown}, {"nearest", kNearest}});
  return {call.Flag("saturate", true), Choose(call, "round_mode", "up", kDirections)};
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

}  // namespace

const RuleTable kCastRules = {{"BitCast", BitCast}, {"Cast", CastTo}, {"CastLike", CastLike}};

}  // namespace gconv::trace
