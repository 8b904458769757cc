#pragma once

#include "schedule/schedule.h"

namespace gconv::schedule {

// Places the schedule's arena buffers so that no two that are live at once overlap, and sets its
// arena_size. A buffer lives from the first step that touches it to the last.
void LayOutArena(Schedule& schedule);

}  // namespace gconv::schedule
