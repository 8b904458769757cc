#pragma once

#include <string>

#include <nlohmann/json.hpp>

namespace gconv::reports {

using Json = nlohmann::ordered_json;

// Names may hold any bytes, so the text is ASCII, with U+FFFD for what is not UTF-8.
inline std::string JsonText(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace gconv::reports
