#pragma once

#include <string_view>
#include <unordered_set>

#include "ir/module.h"

namespace gconv::readable::onnx {

// The weights file has metadata of this subject at each buffer's path, for the generated `load`.
inline constexpr std::string_view kBufferSubject = "buffer";

// The float weights that training must leave alone. ONNX does not mark them, so they are found by
// their use: as a running statistic, a quantisation scale, a bound, a size and the like.
std::unordered_set<ir::EntryId> FindBuffers(const ir::Module& module);

}  // namespace gconv::readable::onnx
