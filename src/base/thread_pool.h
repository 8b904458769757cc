#pragma once

#include <array>
#include <csignal>
#include <functional>

// The threads behind base/parallel.h. They start when they are first needed, in a forked child too,
// and last as long as the process.

namespace gconv {

// The signals that ask a process to end. The pool's threads leave them to the host's threads.
inline constexpr std::array kTerminationSignals = {SIGHUP, SIGINT, SIGTERM};

// Calls `part` once on each number below `count`, and returns when all are done. It must not throw.
// Each part is offered to a thread of its own, but this thread runs any that has not been taken up
// by the time it is free. So a part must not wait for another to start.
void RunOnThreadPool(int count, const std::function<void(int)>& part);

// The kernel's number for this thread, which glibc before 2.30 has no function for. The main
// thread's is that of the process.
int ThreadId();

}  // namespace gconv
