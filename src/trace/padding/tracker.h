#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "trace/rules/call.h"

// One plan serves a decoder at every length that its KV cache has room for. The graph is traced at
// the longest, and the *slack*, by which the true length falls short of that, is a number that each
// call supplies. Two kinds of value depend on it:
//
//   A padded tensor has axes whose last `slack` positions are padding, and may hold anything.
//   A length is a constant that comes from such a tensor's shape, and is linear in the slack.
//
// A node that reads either is traced twice, at the longest and at the shortest. The difference
// shows which of its results are padded, or are lengths.

namespace gconv::trace {

// Thrown for a node whose result at the true length cannot be had from padded operands.
struct Unpaddable {};

using OptionalValues = std::vector<std::optional<Value>>;

struct PaddedAxes {
  std::vector<size_t> axes;  // In order. There are none unless the tensor is padded.
  // Whether the padding is zeros. A row that is NaN throughout may be so there too.
  bool zeros = false;

  bool operator==(const PaddedAxes&) const = default;
  bool contains(size_t axis) const;
};

class PaddingTracker {
 public:
  // `slack` is an i64 scalar, from 0 to `max_slack`. That must be positive, and leave every padded
  // axis at least two positions, so that nothing is broadcast at one length only.
  PaddingTracker(Value slack, int64_t max_slack) : slack_(slack), max_slack_(max_slack) {}

  // Declares an input that is padded with zeros along an axis.
  void AddInput(Value input, size_t axis) { padded_[input.id()] = {{axis}, true}; }

  // Returns the past that a cache holds: all of its axis but the last `room` positions, padded.
  Value AddCache(Value buffer, size_t axis, int64_t room);

  bool Tracks(Value x) const { return padded_.contains(x.id()) || shortest_.contains(x.id()); }

  // Translates a node that has a rule.
  std::vector<Value> Trace(const Scope& scope, const ir::Node& node, const OptionalValues& inputs);

  PaddedAxes PaddingOf(Value x) const;
  bool IsLength(Value x) const { return shortest_.contains(x.id()); }
  int64_t max_slack() const { return max_slack_; }
  Value slack() const { return slack_; }

  // A length at the most slack, a placeholder with a padded tensor's shape there, or else x itself.
  Value Shortest(Value x) const;

  // A length as it is in each call, or else x itself.
  Value TrueValue(Value x) const;

  // The size of an axis in each call, as an i64 scalar.
  Value TrueSize(Value x, size_t axis) const;

  // Returns x with the scalar `filler` in all its padding.
  Value Filled(Value x, Value filler) const;

  // A rule may return one of its operands, so use what these return in place of x.
  Value MarkPadded(Value x, const PaddedAxes& padding);
  Value MarkLength(Value x, Value shortest);

 private:
  Value slack_;
  int64_t max_slack_;
  size_t first_new_ = 0;  // The first primitive of the node that is being traced.
  std::unordered_map<prim::NodeId, PaddedAxes> padded_;
  std::unordered_map<prim::NodeId, Value> shortest_;  // Of each length.
};

}  // namespace gconv::trace
