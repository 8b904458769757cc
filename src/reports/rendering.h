#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "base/format.h"
#include "base/text.h"

// Turns reports into text.

namespace gconv::reports {

using Json = nlohmann::ordered_json;

// Names may hold any bytes, so the text is ASCII, with U+FFFD for what is not UTF-8.
inline std::string JsonText(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', true, Json::error_handler_t::replace) + "\n";
}

// Cuts UTF-8 text that has more than `longest` bytes between two characters, and adds "...".
inline std::string Shortened(std::string_view text, size_t longest) {
  size_t length = std::min(text.size(), longest);
  while (!IsUtf8(text.substr(0, length))) {
    --length;
  }
  return std::string(text.substr(0, length)) + (length < text.size() ? "..." : "");
}

inline std::string SizeText(const Json& bytes) {
  auto size = bytes.get<double>();
  const char* unit = "bytes";
  for (const char* larger : {"kB", "MB", "GB", "TB"}) {
    if (size >= 999.5) {
      size /= 1000;
      unit = larger;
    }
  }
  return Format("{:.3g} {}", size, unit);
}

// Renders for people the report that Inspect gives as JSON.
std::string InspectionText(const Json& report);

}  // namespace gconv::reports
