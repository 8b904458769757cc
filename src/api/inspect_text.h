#pragma once

#include <string>

#include "api/json.h"

namespace gconv {

// Renders for people the report that Module::Inspect gives as JSON.
std::string InspectionText(const Json& report);

}  // namespace gconv
