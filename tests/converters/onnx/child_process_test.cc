#include "converters/onnx/child_process.h"

#include <array>
#include <csignal>
#include <cstdlib>
#include <stdexcept>

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include "files/descriptor.h"
#include "tests/support/errors.h"

namespace gconv::onnx {
namespace {

constexpr uint64_t kMemory = uint64_t{64} << 20;

std::string LongAnswer() {
  return std::string(100'000, 'a') + "z";
}

std::string Crash() {
  std::abort();
}

TEST(ChildProcess, GivesNothingForAJobThatFails) {
  EXPECT_EQ(RunInChild(Crash, kMemory), std::nullopt);
  EXPECT_EQ(RunInChild([]() -> std::string { throw std::runtime_error(""); }, kMemory),
            std::nullopt);
}

TEST(ChildProcess, ServesAHostThatReapsItsOwnChildren) {
  const auto before = std::signal(SIGCHLD, SIG_IGN);
  EXPECT_EQ(RunInChild(LongAnswer, kMemory), LongAnswer());
  EXPECT_EQ(RunInChild(Crash, kMemory), std::nullopt);
  std::signal(SIGCHLD, before);
}

// The bystander has the call's descriptors, as would a worker that another thread forked. It lives
// until the test has ended.
TEST(ChildProcess, DoesNotWaitForAProcessThatWasForkedMeanwhile) {
  std::array<int, 2> ends = {};
  ASSERT_EQ(pipe(ends.data()), 0);
  const Descriptor reading(ends[0]);
  const Descriptor writing(ends[1]);
  const auto job = [&] {
    if (fork() == 0) {
      close(writing.get());
      char nothing = 0;
      _exit(static_cast<int>(read(reading.get(), &nothing, 1)));
    }
    return LongAnswer();
  };
  EXPECT_EQ(RunInChild(job, kMemory), LongAnswer());
}

TEST(ChildProcess, IsAnErrorIfItCannotBeStarted) {
  rlimit before = {};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit none = {0, before.rlim_max};
  const auto start = [&] {
    setrlimit(RLIMIT_NOFILE, &none);
    try {
      RunInChild(LongAnswer, kMemory);
    } catch (...) {
      setrlimit(RLIMIT_NOFILE, &before);  // A sanitizer needs a descriptor to look at the error.
      throw;
    }
  };
  EXPECT_TRUE(test::Fails(ErrorCode::kDevice, "cannot start a process", start));
  setrlimit(RLIMIT_NOFILE, &before);
}

}  // namespace
}  // namespace gconv::onnx
