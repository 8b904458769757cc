#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "trace/padding/tracker.h"

namespace gconv::trace {

// A node that reads a padded tensor or a length.
class PaddedNode {
 public:
  PaddedNode(PaddingTracker& tracker, const Scope& scope, const ir::Node& node,
             const OptionalValues& inputs);

  PaddingTracker& tracker() const { return tracker_; }
  std::string_view name() const { return node_.op.name; }
  const ir::OpName& op() const { return node_.op; }

  // The node as it was given, at the longest and at the shortest.
  Call& call() { return longest_; }
  Call& shortest_call() { return shortest_; }
  const OptionalValues& inputs() const { return inputs_; }
  PaddedAxes PaddingOf(size_t input) const;

  // Whether the input gives sizes, so that a length there makes a result padded.
  bool GivesSizes(size_t input) const;

  // Has the rule compute on `value` in place of an input.
  void Replace(size_t input, std::optional<Value> value);

  // The rule's results on these inputs, or on those at the shortest.
  std::vector<Value> Run(const OptionalValues& inputs) const;
  std::vector<Value> RunShortest() const;

  // The rule's results, with each length that gives no sizes as it is in each call.
  std::vector<Value> RunReplaced() const { return Run(replaced_); }

  // The same, each marked as padded along the axes that are shorter at the shortest. This is right
  // only if no true element depends on the padding.
  std::vector<Value> RunPadded(bool zeros = false) const;

  // Marks one result so, given what it is at the shortest.
  Value Mark(Value result, Value shortest, bool zeros) const;

 private:
  PaddingTracker& tracker_;
  const Scope& scope_;
  const ir::Node& node_;
  OptionalValues inputs_;
  OptionalValues shortest_inputs_;
  OptionalValues replaced_;
  Call longest_;
  Call shortest_;
};

// Returns the results if the node only computes lengths from lengths, or from a padded shape.
std::optional<std::vector<Value>> TraceLengths(PaddedNode& node);

// Returns the results of any other node, or throws Unpaddable.
std::vector<Value> TracePadded(PaddedNode& node);

}  // namespace gconv::trace
