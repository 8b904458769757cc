#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "base/text.h"

namespace gconv::reports {

// Cuts UTF-8 text that has more than `longest` bytes between two characters, and adds "...".
inline std::string Shortened(std::string_view text, size_t longest) {
  size_t length = std::min(text.size(), longest);
  while (!IsUtf8(text.substr(0, length))) {
    --length;
  }
  return std::string(text.substr(0, length)) + (length < text.size() ? "..." : "");
}

}  // namespace gconv::reports
