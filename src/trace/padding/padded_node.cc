#include "trace/padding/padded_node.h"

#include <algorithm>

#include "base/ranges.h"
#include "trace/rules/rules.h"

namespace gconv::trace {

PaddedNode::PaddedNode(PaddingTracker& tracker, const Scope& scope, const ir::Node& node,
                       const OptionalValues& inputs)
    : tracker_(tracker),
      scope_(scope),
      node_(node),
      inputs_(inputs),
      shortest_inputs_(MapTo<std::optional<Value>>(
          inputs, [&](std::optional<Value> x) { return x ? tracker.Shortest(*x) : x; })),
      replaced_(inputs),
      longest_(scope, node, inputs, tracker.slack().builder()),
      shortest_(scope, node, shortest_inputs_, tracker.slack().builder()) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] && !GivesSizes(i)) {
      replaced_[i] = tracker.TrueValue(*inputs[i]);
    }
  }
}

PaddedAxes PaddedNode::PaddingOf(size_t input) const {
  return input < inputs_.size() && inputs_[input] ? tracker_.PaddingOf(*inputs_[input])
                                                  : PaddedAxes();
}

bool PaddedNode::GivesSizes(size_t input) const {
  if (name() == "Reshape" || name() == "Expand") {
    return input == 1;
  }
  if (name() == "Slice") {
    return input == 1 || input == 2;
  }
  return name() == "ConstantOfShape" || (name() == "Range" && input < 2);
}

void PaddedNode::Replace(size_t input, std::optional<Value> value) {
  replaced_.resize(std::max(replaced_.size(), input + 1));
  replaced_[input] = value;
}

std::vector<Value> PaddedNode::Run(const OptionalValues& inputs) const {
  Call call(scope_, node_, inputs, tracker_.slack().builder());
  const Results results = FindRule(node_.op)(call);
  call.RequireAllRead();
  return results.values();
}

std::vector<Value> PaddedNode::RunShortest() const {
  return Run(shortest_inputs_);
}

std::vector<Value> PaddedNode::RunPadded(bool zeros) const {
  std::vector<Value> results = RunReplaced();
  const std::vector<Value> shortest = RunShortest();
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = Mark(results[i], shortest.at(i), zeros);
  }
  return results;
}

Value PaddedNode::Mark(Value result, Value shortest, bool zeros) const {
  if (result.rank() != shortest.rank()) {
    throw Unpaddable{};
  }
  PaddedAxes padding;
  for (size_t axis = 0; axis < result.rank(); ++axis) {
    const int64_t lost = result.shape()[axis] - shortest.shape()[axis];
    if (lost != 0 && (lost != tracker_.max_slack() || shortest.shape()[axis] < 2)) {
      throw Unpaddable{};
    }
    if (lost != 0) {
      padding.axes.push_back(axis);
    }
  }
  padding.zeros = zeros && padding.axes.size() == 1;
  return tracker_.MarkPadded(result, padding);
}

}  // namespace gconv::trace
