#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace gconv::onnx {

// Runs `job` in a forked copy of this process, which may take `memory` more bytes. The copy has
// only the calling thread, so `job` must take no lock but the allocator's.
//
// Returns nothing if the job throws, crashes or needs more memory, as it would anywhere. What may
// go otherwise another time throws kDevice: a copy that cannot be started, or takes over a minute.
std::optional<std::string> RunInChild(const std::function<std::string()>& job, uint64_t memory);

}  // namespace gconv::onnx
