#include "base/parallel.h"

#include <algorithm>
#include <atomic>
#include <climits>
#include <exception>
#include <mutex>

#include <omp.h>
#include <pthread.h>
#include <sys/resource.h>

namespace gconv {
namespace {

// Stacks count towards a limit on data, and OpenMP ends the process if it cannot start a thread.
int MostThreads() {
  rlimit data = {};
  pthread_attr_t defaults;
  size_t stack = 0;
  getrlimit(RLIMIT_DATA, &data);
  pthread_attr_init(&defaults);
  pthread_attr_getstacksize(&defaults, &stack);
  pthread_attr_destroy(&defaults);
  return static_cast<int>(std::clamp<rlim_t>(data.rlim_cur / 4 / stack, 1, INT_MAX));
}

}  // namespace

void ParallelFor(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& body) {
  const int64_t parts = std::min<int64_t>(ThreadCount(), count / std::max<int64_t>(grain, 1));
  if (parts <= 1) {
    body(0, count);
    return;
  }
  std::mutex mutex;
  std::exception_ptr error;
  int64_t failed_part = parts;
  // The team is always whole: resizing it would stop and restart threads.
#pragma omp parallel for schedule(static, 1) num_threads(ThreadCount())
  for (int64_t part = 0; part < parts; ++part) {
    try {
      body(count * part / parts, count * (part + 1) / parts);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (part < failed_part) {
        failed_part = part;
        error = std::current_exception();
      }
    }
  }
  if (error) {
    std::rethrow_exception(error);
  }
}

void ParallelJobs(int64_t count, const std::function<void(int64_t)>& job) {
  std::atomic<int64_t> next = 0;
  ParallelFor(count, 1, [&](int64_t, int64_t) {
    for (int64_t number = next++; number < count; number = next++) {
      job(number);
    }
  });
}

int ThreadCount() {
  static const int most = MostThreads();
  return omp_in_parallel() != 0 ? 1 : std::min(omp_get_max_threads(), most);
}

ThreadLimit::ThreadLimit(int threads) : previous_(omp_get_max_threads()) {
  if (threads > 0) {
    omp_set_num_threads(threads);
  }
}

ThreadLimit::~ThreadLimit() {
  omp_set_num_threads(previous_);
}

}  // namespace gconv
