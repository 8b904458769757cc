#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "runtime/named_value.h"
#include "runtime/slot.h"

namespace gconv::runtime {

// A tensor that one call leaves for the next. Nothing else refers to its memory.
struct Kept {
  Slot slot;
  // The part of the slot that is in use. A KV cache has zeros after that, unless it is torn.
  Shape shape;

  explicit Kept(Slot whole) : slot(std::move(whole)), shape(slot.type().shape) {}

  // Whether a failed call may have changed the part that is in use.
  bool lost() const { return slot.torn() && shape == slot.type().shape; }

  // The part in use, followed by zeros up to `wanted`. It is a copy unless the slot is just that.
  Slot As(const Shape& wanted, schedule::Backend& backend) const;
};

// All that a session's calls have written. Every method's runner works on the same state.
struct State {
  std::map<std::string, Kept> buffers;  // By the name of the first entry that has the tensor.
  std::map<std::string, Kept> carried;  // By the name of the input.

  // Throws kInvalidInput if anything is lost.
  void RequireWhole() const;

  // Copies everything to the host, or back from it. A carried tensor's name ends in "[carried]".
  NamedArrays Export(schedule::Backend& backend) const;
  static State Import(const NamedArrays& arrays);

  // Rearranges each carried tensor along its first axis, as a beam search does to a batch.
  void SelectRows(const Array& rows, schedule::Backend& backend);

  // Shortens an axis of a carried tensor.
  void Truncate(const std::string& name, size_t axis, int64_t size);
};

}  // namespace gconv::runtime
