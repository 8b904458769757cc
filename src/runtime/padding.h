#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace gconv::runtime {

// How a call's inputs are padded, so that one plan serves many lengths of a KV cache. See
// trace/padding/tracker.h.
struct Padding {
  // One of the function's inputs, which has zeros at the end of an axis.
  struct Input {
    size_t position;
    size_t axis;
    // A cache has `room` more positions, which the call fills, and so is as long as its result.
    bool is_cache;

    bool operator==(const Input&) const = default;
  };

  std::vector<Input> inputs;
  int64_t room;
  int64_t capacity;  // The size of each padded axis.
  int64_t max_slack;

  bool operator==(const Padding&) const = default;
};

}  // namespace gconv::runtime
