#pragma once

#include <string>

#include "schedule/schedule.h"

namespace gconv::schedule {

// Lists a schedule for debugging. Each step has a line for each input view, for its kernel and each
// fused op, and for its output view. Strides are shown only where they are not row-major.
std::string ToText(const Schedule& schedule);

}  // namespace gconv::schedule
