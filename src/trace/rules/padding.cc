// Pad.

#include <algorithm>
#include <array>

#include "trace/rules/arguments.h"
#include "trace/rules/idioms.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

// Where a position outside an axis takes its element from.
using Source = int64_t (*)(int64_t position, int64_t extent);

int64_t Edge(int64_t position, int64_t extent) {
  return std::clamp<int64_t>(position, 0, extent - 1);
}

int64_t Wrap(int64_t position, int64_t extent) {
  return (position % extent + extent) % extent;
}

int64_t Reflect(int64_t position, int64_t extent) {
  const int64_t period = std::max<int64_t>(2 * extent - 2, 1);
  return std::min(Wrap(position, period), period - Wrap(position, period));
}

constexpr auto kSources = std::to_array<Choice<Source>>(
    {{"constant", nullptr}, {"edge", Edge}, {"reflect", Reflect}, {"wrap", Wrap}});

Value Margin(Value x, size_t axis, int64_t first, int64_t count, Source source) {
  x.builder().Spend(count);
  Shape sources(count);
  for (int64_t i = 0; i < count; ++i) {
    sources[i] = source(first + i, x.shape()[axis]);
  }
  return TakeAt(x, axis, sources);
}

// What is cut off is gone before the other end is padded.
Value PadFromWithin(Value x, size_t axis, int64_t before, int64_t after, Source source) {
  if (std::max(before, after) > INT32_MAX) {
    Fail(ErrorCode::kInvalidInput, "its padding is too large");
  }
  x = PadWithZeros(x, axis, std::min<int64_t>(before, 0), std::min<int64_t>(after, 0));
  before = std::max<int64_t>(before, 0);
  after = std::max<int64_t>(after, 0);
  const int64_t extent = x.shape()[axis];
  if (extent == 0 && before + after > 0) {
    Fail(ErrorCode::kInvalidInput, "an empty axis can be padded only with a constant");
  }
  return prim::expr::Concat(std::array{Margin(x, axis, -before, before, source), x,
                                       Margin(x, axis, extent, after, source)},
                            axis);
}

Results PadAxes(Call& call) {
  Value x = call.Input(0);
  const Shape pads = Required(call.IntsOrInput("pads", 11, 1), "pads");
  const auto axes =
      Axes(call.Optional(3) ? call.KnownInts(3) : prim::expr::FirstAxes(x.rank()), x.rank());
  const Value filler =
      Reshape(call.Optional(2).value_or(ScalarLike(x, call.Float("value", 0))), {});
  const Source source = Choose(call, "mode", "constant", kSources);
  if (pads.size() != 2 * axes.size()) {
    Fail(ErrorCode::kInvalidInput, "it has {} pads for {} axes", pads.size(), axes.size());
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t before = pads[i];
    const int64_t after = pads[i + axes.size()];
    x = source == nullptr ? Pad(x, axes[i], before, after, filler)
                          : PadFromWithin(x, axes[i], before, after, source);
  }
  return x;
}

}  // namespace

const RuleTable kPaddingRules = {{"Pad", PadAxes}};

}  // namespace gconv::trace
