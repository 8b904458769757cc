#pragma once

#include <cstdint>
#include <functional>

// Parallel loops. A single thread may run every part, so no part may wait for another to start.

namespace gconv {

// Calls `body(begin, end)` on disjoint ranges that cover [0, count), in parallel if each thread
// would get at least `grain` items. If calls throw, the error of the earliest range is rethrown.
void ParallelFor(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& body);

// Calls `job` on each number below `count`, handing them out in order as threads come free. Use it
// for jobs of unequal length. If any throw, one of their errors is rethrown.
void ParallelJobs(int64_t count, const std::function<void(int64_t)>& job);

// How many threads a ParallelFor on this thread may use.
int ThreadCount();

// Sets ThreadCount for this thread while it lives. 0 leaves it as it is.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads);
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit();

 private:
  int previous_;
};

}  // namespace gconv
