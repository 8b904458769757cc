#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "lower/rearrange.h"
#include "lower/rules/rules.h"
#include "lower/rules/spatial.h"

namespace gconv::lower {
namespace {

// The amounts for each of the last axes, in the order of those axes.
struct PadAmounts {
  // PyTorch lists them in pairs, from the last axis back.
  explicit PadAmounts(Call& call) {
    const std::vector<Value> pairs = call.Sizes(1, "pad");
    if (pairs.size() % 2 != 0 || std::ssize(pairs) > 2 * call.Self().rank()) {
      Fail(ErrorCode::kBadFile, "{} amounts cannot pad a tensor of rank {}", pairs.size(),
           call.Self().rank());
    }
    for (size_t i = pairs.size(); i > 0; i -= 2) {
      before.push_back(pairs[i - 2]);
      after.push_back(pairs[i - 1]);
    }
  }

  std::vector<Value> before;
  std::vector<Value> after;
};

// Each maps positions, counted from the input's first element, to the elements that they copy.
using Source = Value (*)(Value positions, Value size, Value before, Value after);

Value Reflected(Value positions, Value size, Value /*before*/, Value /*after*/) {
  const Value last = size - 1;
  return last - Op("Abs", {last - Op("Abs", {positions})});
}

Value Replicated(Value positions, Value size, Value /*before*/, Value /*after*/) {
  return Min(Max(positions, Int(size.emitter(), 0)), size - 1);
}

// What a negative amount crops is not wrapped around.
Value Wrapped(Value positions, Value size, Value before, Value after) {
  const Value zero = Int(size.emitter(), 0);
  const Value first = zero - Min(before, zero);
  return first + Remainder(positions - first, size - first + Min(after, zero));
}

// ONNX's Pad cannot wrap before opset 19, and does not say whether it crops or copies first.
Value PadByCopying(Call& call, Source source) {
  Value x = call.Self();
  const PadAmounts pads(call);
  const int64_t count = std::ssize(pads.before);
  for (int64_t i = 0; i < count; ++i) {
    const Value size = SizeOf(x, i - count);
    const Value positions = Iota(size + pads.before[i] + pads.after[i]) - pads.before[i];
    x = Gather(x, i - count, source(positions, size, pads.before[i], pads.after[i]));
  }
  return x;
}

template <Source kMode>
Results CopyingPad(Call& call) {
  return PadByCopying(call, kMode);
}

Value PadWithValue(Call& call, size_t position) {
  const Value x = call.Self();
  const Value fill = Cast(call.TensorOrNumber(position, "value", 0).value, x.dtype());
  const PadAmounts pads(call);
  return PadLast(x, JoinPads(pads.before, pads.after), fill);
}

Results ConstantPad(Call& call) {
  return PadWithValue(call, 2);
}

struct NamedSource {
  std::string_view mode;
  Source source;
};

constexpr auto kSources = std::to_array<NamedSource>({
    {"circular", Wrapped},
    {"reflect", Reflected},
    {"replicate", Replicated},
});

Results Pad(Call& call) {
  const std::string mode = call.String(2, "mode", "constant");
  if (mode == "constant") {
    return PadWithValue(call, 3);
  }
  call.Ignore(3, "value");
  const auto row = std::ranges::find(kSources, mode, &NamedSource::mode);
  if (row == kSources.end()) {
    Fail(ErrorCode::kUnsupported, "the padding mode {} is unknown", Quote(mode));
  }
  return PadByCopying(call, row->source);
}

}  // namespace

std::vector<RuleRow> PaddingRules() {
  return {
      {"constant_pad_nd", ConstantPad},
      {"pad", Pad},
      {"reflection_pad1d", CopyingPad<Reflected>},
      {"reflection_pad2d", CopyingPad<Reflected>},
      {"reflection_pad3d", CopyingPad<Reflected>},
      {"replication_pad1d", CopyingPad<Replicated>},
      {"replication_pad2d", CopyingPad<Replicated>},
      {"replication_pad3d", CopyingPad<Replicated>},
  };
}

}  // namespace gconv::lower
