#include "base/parallel.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>

#include "base/cancellation.h"
#include "base/thread_pool.h"

namespace gconv {
namespace {

thread_local int thread_limit = 0;
thread_local bool in_parallel = false;

// Thread stacks count towards RLIMIT_DATA, so they may take only a quarter of it.
int MaxThreads() {
  rlimit data = {};
  pthread_attr_t defaults;
  size_t stack = 0;
  getrlimit(RLIMIT_DATA, &data);
  pthread_attr_init(&defaults);
  pthread_attr_getstacksize(&defaults, &stack);
  pthread_attr_destroy(&defaults);
  return static_cast<int>(std::clamp<rlim_t>(data.rlim_cur / 4 / stack, 1, INT_MAX));
}

// Launchers such as torchrun share out a machine's cores through OMP_NUM_THREADS.
int DefaultThreads() {
  int threads = 0;
  if (const char* text = std::getenv("OMP_NUM_THREADS")) {
    std::from_chars(text, text + std::strlen(text), threads);
  }
  if (threads > 0) {
    return threads;
  }
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0
             ? CPU_COUNT(&cores)
             : static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U));
}

}  // namespace

void ParallelFor(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& body) {
  const auto parts =
      static_cast<int>(std::min<int64_t>(ThreadCount(), count / std::max<int64_t>(grain, 1)));
  if (parts <= 1) {
    body(0, count);
    return;
  }
  std::mutex mutex;
  std::exception_ptr error;
  int failed_part = parts;
  const auto run = [&, cancellation = Cancellation::Current()](int part) {
    const Cancellation::Scope scope(cancellation);
    in_parallel = true;
    try {
      body(count * part / parts, count * (part + 1) / parts);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (part < failed_part) {
        failed_part = part;
        error = std::current_exception();
      }
    }
    in_parallel = false;
  };
  RunOnThreadPool(parts, std::ref(run));
  if (error) {
    std::rethrow_exception(error);
  }
}

void ParallelJobs(int64_t count, const std::function<void(int64_t)>& job) {
  std::atomic<int64_t> next = 0;
  ParallelFor(count, 1, [&](int64_t, int64_t) {
    for (int64_t number = next++; number < count; number = next++) {
      ThrowIfCancelled();
      job(number);
    }
  });
}

int ThreadCount() {
  static const int max_threads = MaxThreads();
  static const int default_threads = DefaultThreads();
  return in_parallel ? 1 : std::min(thread_limit > 0 ? thread_limit : default_threads, max_threads);
}

ThreadLimit::ThreadLimit(int threads)
    : previous_(std::exchange(thread_limit, threads > 0 ? threads : thread_limit)) {}

ThreadLimit::~ThreadLimit() {
  thread_limit = previous_;
}

}  // namespace gconv
