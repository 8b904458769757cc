#pragma once

#include <cstddef>
#include <cstdint>

#include "trace/rules/call.h"
#include "trace/traced.h"

// Sequences and optionals whose form is known in planning. They fold away, so that splitting a
// tensor and picking its parts costs no more than slicing it. The rest is left to the host.

namespace gconv::trace {

// The call has only those of the inputs that are tensors. A rule may throw NeedsHost.
using ContainerRule = Traced (*)(Call& call, const TracedInputs& inputs);

// The operator's rule, or null.
ContainerRule FindContainerRule(const ir::OpName& op);

// Throws the kInvalidInput error for a value of the wrong kind.
[[noreturn]] void FailOnKind(ValueKind needed, ValueKind found);

// Throws kInvalidInput if the value is no tensor.
Value AsTensor(const Traced& value);

// A position that may count from the end, checked against a sequence's length.
size_t SequencePosition(int64_t position, size_t length);

}  // namespace gconv::trace
