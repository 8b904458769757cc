#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace gconv::onnx {

// Runs `job` in a forked copy of this process, which may take `memory` more bytes and a minute of
// processor time. Returns nothing if it throws, crashes or needs more, or cannot be started. The
// copy has only the calling thread, so `job` must take no lock but the allocator's.
std::optional<std::string> RunInChild(const std::function<std::string()>& job, uint64_t memory);

}  // namespace gconv::onnx
