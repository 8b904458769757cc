#pragma once

#include <functional>

// The threads behind base/parallel.h. They start when they are first needed, in a forked child too,
// and last as long as the process.

namespace gconv {

// Calls `part` once on each number below `count`, and returns when all are done. It must not throw.
// Each part is offered to a thread of its own, but this thread runs any that has not been taken up
// by the time it is free. So a part must not wait for another to start.
void RunOnThreadPool(int count, const std::function<void(int)>& part);

}  // namespace gconv
