#include "base/parallel.h"

#include <atomic>
#include <cstdlib>
#include <latch>
#include <stdexcept>
#include <thread>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/cancellation.h"

namespace gconv {
namespace {

// Ends only if each part gets a thread of its own.
void MeetOnThreads(int threads) {
  const ThreadLimit limit(threads);
  std::latch all_started(threads);
  ParallelFor(threads, 1, [&](int64_t, int64_t) { all_started.arrive_and_wait(); });
}

bool VisitsEachOnce(int count) {
  std::vector<int> visits(count);
  ParallelFor(count, 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      ++visits[i];
    }
  });
  return visits == std::vector(count, 1);
}

TEST(ThreadPool, WakesWorkersThatHaveGoneToSleep) {
  MeetOnThreads(4);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  MeetOnThreads(4);
}

TEST(ThreadPool, RunsEachPartOnceForSeveralCallersAtOnce) {
  std::atomic<int> failures = 0;
  std::vector<std::jthread> callers;
  for (const int threads : {2, 3, 9}) {
    callers.emplace_back([&, threads] {
      const ThreadLimit limit(threads);
      for (int round = 0; round < 2000; ++round) {
        failures += VisitsEachOnce(round % 23) ? 0 : 1;
      }
    });
  }
  callers.clear();
  EXPECT_EQ(failures, 0);
}

TEST(ThreadPool, NestedWorkStaysOnItsThread) {
  const ThreadLimit limit(2);
  ParallelFor(2, 1, [](int64_t, int64_t) {
    const ThreadLimit inner(4);
    EXPECT_EQ(ThreadCount(), 1);
  });
  EXPECT_EQ(ThreadCount(), 2);
}

TEST(ThreadPool, StartsAgainInAForkedChild) {
  MeetOnThreads(3);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    MeetOnThreads(3);
    std::_Exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Cancellation, StopsEveryThreadWithWhatThePollThrew) {
  const ThreadLimit limit(3);
  std::vector<std::thread::id> pollers;
  const auto run_forever = [](int64_t, int64_t) {
    while (true) {
      ThrowIfCancelled();
    }
  };
  {
    const Cancellation cancellation([&] {
      pollers.push_back(std::this_thread::get_id());
      if (pollers.size() == 2) {
        throw std::domain_error("enough");
      }
    });
    EXPECT_THROW(ParallelFor(3, 1, run_forever), std::domain_error);
    EXPECT_THROW(ParallelJobs(1, [](int64_t) {}), std::domain_error);
  }
  EXPECT_EQ(pollers, std::vector(2, std::this_thread::get_id()));
  EXPECT_NO_THROW(ParallelJobs(100, [](int64_t) {}));
}

}  // namespace
}  // namespace gconv
