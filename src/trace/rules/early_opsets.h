#pragma once

#include <cstdint>
#include <string_view>

namespace gconv::trace {

// Whether one of ONNX's operators means the same in an opset before kOldestOpset as it does there.
bool HasModernMeaning(std::string_view name, int64_t opset);

}  // namespace gconv::trace
