#pragma once

#include <functional>
#include <span>

#include <cuda.h>

#include "standin/machine.h"

// Stream capture, as the rest of the stand-in sees it. A call that breaks one of its rules throws a
// Violation, and the capture then ends in failure. These are used only within Enter.

namespace gconv::standin {

bool IsCapturing(CUstream stream);
void AddToCapture(CUstream stream, std::function<void()> work);

// If this thread is capturing, its graph will require these bytes to be allocated at each launch.
void NoteUse(Range bytes);

// For a call that waits for a stream, or that the stand-in cannot capture.
void RequireNotCapturing(CUstream stream);
// For a call that allocates, frees or loads.
void RequireThreadNotCapturing();
// For a call that waits. Unless this thread is in relaxed mode, it spoils a global capture
// anywhere.
void RequireNoGlobalCapture();
// For synchronising the device, which spoils every capture, whatever its mode.
void RequireNoCapture();

// A node must depend on just the one before it.
CUgraphNode AddNode(CUgraph graph, std::span<const CUgraphNode> dependencies,
                    std::function<void()> work);

}  // namespace gconv::standin
