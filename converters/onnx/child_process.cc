#include "converters/onnx/child_process.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <fstream>
#include <string_view>

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "files/descriptor.h"

namespace gconv::onnx {
namespace {

constexpr std::chrono::seconds kMostTime(60);

// The bytes that count towards RLIMIT_DATA now, with the stack's.
std::optional<uint64_t> DataSize() {
  constexpr int kDataColumn = 6;
  std::ifstream columns("/proc/self/statm");
  uint64_t pages = 0;
  for (int column = 0; column < kDataColumn; ++column) {
    columns >> pages;
  }
  return columns ? std::optional(pages * getpagesize()) : std::nullopt;
}

void LimitData(rlim_t most) {
  rlimit limit = {};
  getrlimit(RLIMIT_DATA, &limit);
  limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_cur, most);
  setrlimit(RLIMIT_DATA, &limit);
}

// A crash is an answer here, so it runs none of the host's handlers and leaves no report or core.
// The time is the clock's, since waiting for a lock that another thread held at the fork costs the
// processor none.
void Confine(rlim_t data_size) {
  sigset_t fatal;
  sigemptyset(&fatal);
  for (const int signal : {SIGABRT, SIGALRM, SIGBUS, SIGFPE, SIGILL, SIGINT, SIGSEGV, SIGTERM}) {
    std::signal(signal, SIG_DFL);
    sigaddset(&fatal, signal);
  }
  sigprocmask(SIG_UNBLOCK, &fatal, nullptr);
  prctl(PR_SET_DUMPABLE, 0);
  LimitData(data_size);
  alarm(kMostTime.count());
}

// The host may reap children itself, so the answer says that it is whole by ending with its length.
std::string Ending(uint64_t length) {
  return {reinterpret_cast<const char*>(&length), sizeof length};
}

void WriteAll(const Descriptor& file, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = write(file.get(), text.data(), text.size());
    if (count < 0 && errno != EINTR) {
      return;
    }
    text.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

std::string ReadAll(const Descriptor& file) {
  std::string text;
  std::array<char, 4096> block = {};
  while (true) {
    const ssize_t count =
        pread(file.get(), block.data(), block.size(), static_cast<off_t>(text.size()));
    if (count == 0 || (count < 0 && errno != EINTR)) {
      return text;
    }
    text.append(block.data(), std::max<ssize_t>(count, 0));
  }
}

[[noreturn]] void Answer(const std::function<std::string()>& job, const Descriptor& file) {
  try {
    const std::string answer = job();
    WriteAll(file, answer + Ending(answer.size()));
  } catch (...) {
    _exit(1);
  }
  _exit(0);
}

}  // namespace

std::optional<std::string> RunInChild(const std::function<std::string()>& job, uint64_t memory) {
  // Not a pipe: whatever another thread forks meanwhile would hold that open for as long as it
  // lived.
  const Descriptor file(memfd_create("gconv-answer", MFD_CLOEXEC));
  const std::optional<uint64_t> in_use = DataSize();
  const auto start = std::chrono::steady_clock::now();
  const pid_t child = file.valid() ? fork() : -1;
  if (child < 0) {
    Fail(ErrorCode::kDevice, "cannot start a process: {}", std::strerror(errno));
  }
  if (child == 0) {
    Confine(in_use ? *in_use + memory : RLIM_INFINITY);
    Answer(job, file);
  }
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }

  std::string answer = ReadAll(file);
  const size_t length = answer.size() - std::min(answer.size(), sizeof(uint64_t));
  if (answer.ends_with(Ending(length))) {
    answer.resize(length);
    return answer;
  }
  if (std::chrono::steady_clock::now() - start >= kMostTime) {
    Fail(ErrorCode::kDevice, "it took more than {} seconds", kMostTime.count());
  }
  return std::nullopt;
}

}  // namespace gconv::onnx
