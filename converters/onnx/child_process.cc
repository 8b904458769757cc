#include "converters/onnx/child_process.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <fstream>
#include <string_view>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/descriptor.h"

namespace gconv::onnx {
namespace {

constexpr rlim_t kMostSeconds = 60;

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

void Lower(decltype(RLIMIT_DATA) resource, rlim_t most) {
  rlimit limit = {};
  getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_cur, most);
  setrlimit(resource, &limit);
}

// A crash is an answer here, so it runs none of the host's handlers and leaves no report or core.
void Confine(rlim_t data_size) {
  for (const int signal : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGINT, SIGSEGV, SIGTERM}) {
    std::signal(signal, SIG_DFL);
  }
  prctl(PR_SET_DUMPABLE, 0);
  Lower(RLIMIT_DATA, data_size);
  Lower(RLIMIT_CPU, kMostSeconds);
}

// The host may reap children itself, so the answer says that it is whole by ending with its length.
std::string Ending(uint64_t length) {
  return {reinterpret_cast<const char*>(&length), sizeof length};
}

void WriteAll(const Descriptor& pipe, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = write(pipe.get(), text.data(), text.size());
    if (count < 0 && errno != EINTR) {
      return;
    }
    text.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

std::string ReadAll(const Descriptor& pipe) {
  std::string text;
  std::array<char, 4096> block = {};
  while (true) {
    const ssize_t count = read(pipe.get(), block.data(), block.size());
    if (count == 0 || (count < 0 && errno != EINTR)) {
      return text;
    }
    text.append(block.data(), std::max<ssize_t>(count, 0));
  }
}

[[noreturn]] void Answer(const std::function<std::string()>& job, const Descriptor& pipe) {
  try {
    const std::string answer = job();
    WriteAll(pipe, answer + Ending(answer.size()));
  } catch (...) {
    _exit(1);
  }
  _exit(0);
}

}  // namespace

std::optional<std::string> RunInChild(const std::function<std::string()>& job, uint64_t memory) {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return std::nullopt;
  }
  Descriptor reading(ends[0]);
  Descriptor writing(ends[1]);
  const std::optional<uint64_t> in_use = DataSize();
  const pid_t child = fork();
  if (child == 0) {
    reading = Descriptor();
    Confine(in_use ? *in_use + memory : RLIM_INFINITY);
    Answer(job, writing);
  }
  writing = Descriptor();
  std::string answer = ReadAll(reading);
  while (child > 0 && waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  const size_t length = answer.size() - std::min(answer.size(), sizeof(uint64_t));
  if (!answer.ends_with(Ending(length))) {
    return std::nullopt;
  }
  answer.resize(length);
  return answer;
}

}  // namespace gconv::onnx
