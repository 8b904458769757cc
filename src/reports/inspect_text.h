#pragma once

#include <string>

#include "reports/json.h"

namespace gconv::reports {

// Renders for people the report that Inspect gives as JSON.
std::string InspectionText(const Json& report);

}  // namespace gconv::reports
