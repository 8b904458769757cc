#pragma once

#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "ir/ids.h"
#include "prim/builder.h"

// What a value is while a segment is planned.

namespace gconv::trace {

// What a value of an ONNX graph can be. The last is an empty optional.
enum class ValueKind { kTensor, kSequence, kNothing };

// A sequence that the segment itself makes, so that its length and shapes are known.
using TracedSequence = std::shared_ptr<const std::vector<prim::expr::Value>>;

// A sequence in the frame. A plan assumes nothing about its elements, so it stays valid as the
// sequence grows.
struct OpaqueSequence {
  ir::ValueId id;
};

// An optional that is empty. One that is not is what it holds.
struct EmptyOptional {};

using Traced = std::variant<prim::expr::Value, TracedSequence, OpaqueSequence, EmptyOptional>;

// A node's inputs, with gaps where some are left out.
using TracedInputs = std::vector<std::optional<Traced>>;

// Thrown for a node that the host has to run, such as a loop or a branch on data.
struct NeedsHost {};

}  // namespace gconv::trace
