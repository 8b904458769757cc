// Integrals and derivatives of sampled functions.

#include <vector>

#include "base/error.h"
#include "lower/rearrange.h"
#include "lower/reduce.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

Value AllButFirst(Value x, int64_t axis) {
  return Slice(x, axis, 1, INT64_MAX);
}

Value AllButLast(Value x, int64_t axis) {
  return Slice(x, axis, 0, -1);
}

// The area of each trapezoid. The second argument is the positions, or one spacing.
template <bool kIsCumulative>
Results Trapezoids(Call& call) {
  const Operand heights = call.TensorOrNumber(0, "y");
  const bool has_positions = call.op().overload == "x";
  const Operand spacing = call.TensorOrNumber(1, has_positions ? "x" : "dx", 1);
  const DType dtype = FloatDType(ResultType({heights, spacing}));
  const Value y = Upcast(Cast(heights.value, dtype));
  const int64_t axis = Axis(call.Int(2, "dim", -1), y.rank()) - y.rank();
  Value widths = Cast(spacing.value, y.dtype());
  if (has_positions) {
    const Value x = widths.rank() == 1 ? AlongAxis(widths, axis, y.rank()) : widths;
    widths = AllButFirst(x, axis) - AllButLast(x, axis);
  }
  const Value areas = (AllButLast(y, axis) + AllButFirst(y, axis)) * widths / 2;
  return Cast(kIsCumulative ? Op("CumSum", {areas, Int(call.emitter(), areas.rank() + axis)})
                            : Sum(areas, {axis}, false),
              dtype);
}

// Central differences at one spacing, and one-sided differences at the ends.
Results Gradient(Call& call) {
  const Value input = ToFloat(call.Self());
  const Value x = Upcast(input);
  const Value spacing = Cast(call.TensorOrNumber(kKeyword, "spacing", 1).value, x.dtype());
  const bool is_quadratic = call.Int(kKeyword, "edge_order", 1) == 2;
  std::vector<Value> results;
  for (const int64_t axis : call.Ints(kKeyword, "dim", AxesFrom(x))) {
    const auto inwards = [&](int64_t end, int64_t step) {
      const auto at = [&](int64_t i) {
        return Gather(x, axis, Ints(call.emitter(), {end + i * step}));
      };
      return is_quadratic ? at(1) * 2 - at(0) * 1.5 - at(2) * 0.5 : at(1) - at(0);
    };
    const Value middle = (Slice(x, axis, 2, INT64_MAX) - Slice(x, axis, 0, -2)) / 2;
    results.push_back(
        Cast(Concat({inwards(0, 1), middle, -inwards(-1, -1)}, axis) / spacing, input.dtype()));
  }
  return results;
}

}  // namespace

std::vector<RuleRow> CalculusRules() {
  return {
      {"cumulative_trapezoid.dx", Trapezoids<true>},
      {"cumulative_trapezoid.x", Trapezoids<true>},
      {"gradient.scalararray", Gradient},
      {"gradient.scalarint", Gradient},
      {"trapezoid.dx", Trapezoids<false>},
      {"trapezoid.x", Trapezoids<false>},
      {"trapz.dx", Trapezoids<false>},
      {"trapz.x", Trapezoids<false>},
  };
}

}  // namespace gconv::lower
