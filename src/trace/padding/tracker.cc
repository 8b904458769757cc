#include "trace/padding/tracker.h"

#include <algorithm>

#include "trace/padding/padded_node.h"
#include "trace/rules/growing_cache.h"
#include "trace/rules/idioms.h"

namespace gconv::trace {
namespace {

Value Duplicate(Value x) {
  return x.builder().Add(prim::Reshape{}, {&x, 1}, x.type());
}

}  // namespace

bool PaddedAxes::contains(size_t axis) const {
  return std::ranges::binary_search(axes, axis);
}

Value PaddingTracker::AddCache(Value buffer, size_t axis, int64_t room) {
  const Value past = Slice(buffer, axis, 0, buffer.shape()[axis] - room);
  AddInput(past, axis);
  past.builder().Annotate(past, GrowingCache{buffer, TrueSize(past, axis)});
  return past;
}

std::vector<Value> PaddingTracker::Trace(const Scope& scope, const ir::Node& node,
                                         const OptionalValues& inputs) {
  first_new_ = slack_.builder().size();
  PaddedNode padded(*this, scope, node, inputs);
  if (std::optional<std::vector<Value>> lengths = TraceLengths(padded)) {
    return *std::move(lengths);
  }
  return TracePadded(padded);
}

PaddedAxes PaddingTracker::PaddingOf(Value x) const {
  const auto found = padded_.find(x.id());
  return found != padded_.end() ? found->second : PaddedAxes();
}

Value PaddingTracker::Shortest(Value x) const {
  if (IsLength(x)) {
    return shortest_.at(x.id());
  }
  Shape shape = x.shape();
  for (const size_t axis : PaddingOf(x).axes) {
    shape[axis] -= max_slack_;
  }
  return shape == x.shape() ? x : ZerosLike(x, shape);
}

Value PaddingTracker::TrueValue(Value x) const {
  if (!IsLength(x)) {
    return x;
  }
  const Value slope = (x - Shortest(x)) / IntegerLike(x, max_slack_);
  return x - slope * Cast(slack_, x.dtype());
}

Value PaddingTracker::TrueSize(Value x, size_t axis) const {
  const Value size = Integer(x.builder(), x.shape()[axis]);
  return PaddingOf(x).contains(axis) ? size - slack_ : size;
}

Value PaddingTracker::Filled(Value x, Value filler) const {
  Value filled = x;
  for (const size_t axis : PaddingOf(x).axes) {
    filled =
        Select(Less(Positions(x.builder(), x.shape(), axis), TrueSize(x, axis)), filled, filler);
  }
  return filled;
}

Value PaddingTracker::MarkPadded(Value x, const PaddedAxes& padding) {
  if (PaddingOf(x) == padding) {
    return x;
  }
  const Value marked = x.id() >= first_new_ && !Tracks(x) ? x : Duplicate(x);
  if (!padding.axes.empty()) {
    padded_.emplace(marked.id(), padding);
  }
  return marked;
}

Value PaddingTracker::MarkLength(Value x, Value shortest) {
  Builder& builder = x.builder();
  if (AsText(builder.Fold(x).data.bytes()) == AsText(builder.Fold(shortest).data.bytes())) {
    return builder.Constant(builder.Fold(x));
  }
  if (x.dtype() != DType::kInt64 && x.dtype() != DType::kInt32) {
    throw Unpaddable{};
  }
  const Value marked = builder.Constant(builder.Fold(x));
  shortest_.emplace(marked.id(), shortest);
  return marked;
}

}  // namespace gconv::trace
