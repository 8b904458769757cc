#include "files/interruption.h"

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "files/descriptor.h"

namespace gconv {
namespace {

// The lock holds a process id, so that a child that was forked while it was held can still take it.
std::atomic<pid_t> lock_holder = 0;
std::atomic<int> pending_signal = 0;
thread_local int nesting = 0;

// Guarded by the lock. Never destroyed, since a thread may still be writing at exit.
std::vector<const ProvisionalName*>& Names() {
  static auto* const names = new std::vector<const ProvisionalName*>();
  return *names;
}

// std::filesystem and readdir allocate, which a signal handler must not. No link is followed.
void RemoveTree(int parent, const char* name) {
  if (unlinkat(parent, name, 0) == 0) {
    return;
  }
  const Descriptor folder(openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  std::array<dirent64, 4> buffer;
  const auto read = [&] { return syscall(SYS_getdents64, folder.get(), &buffer, sizeof buffer); };
  for (auto size = read(); size > 0; size = read()) {
    for (decltype(size) at = 0; at < size;) {
      const auto* entry = reinterpret_cast<dirent64*>(reinterpret_cast<char*>(&buffer) + at);
      if (const std::string_view child = entry->d_name; child != "." && child != "..") {
        RemoveTree(folder.get(), entry->d_name);
      }
      at += entry->d_reclen;
    }
  }
  unlinkat(parent, name, AT_REMOVEDIR);
}

bool TryLock() {
  const pid_t self = getpid();
  return lock_holder.exchange(self) != self;
}

// Never waits: whoever holds the lock calls this again on releasing it.
void EndIfSignalled() {
  const int number = pending_signal;
  if (number == 0 || !TryLock()) {
    return;
  }
  for (const ProvisionalName* name : Names()) {
    name->Remove();
  }
  std::signal(number, SIG_DFL);
  kill(getpid(), number);
  _exit(128 + number);  // A container's first process outlives signals at their defaults.
}

void OnSignal(int number) {
  pending_signal = number;
  EndIfSignalled();
}

void ReplaceHandlers(void (*from)(int), void (*to)(int)) {
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) {
    struct sigaction action = {};
    if (sigaction(number, nullptr, &action) == 0 && action.sa_handler == from) {
      action.sa_handler = to;
      action.sa_flags = SA_RESTART | SA_NODEFER;
      sigaction(number, &action, nullptr);
    }
  }
}

}  // namespace

Uninterrupted::Uninterrupted() {
  if (nesting++ > 0) {
    return;
  }
  while (!TryLock()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  if (Names().empty()) {
    ReplaceHandlers(SIG_DFL, OnSignal);
  }
}

Uninterrupted::~Uninterrupted() {
  if (--nesting > 0) {
    return;
  }
  if (Names().empty()) {
    ReplaceHandlers(OnSignal, SIG_DFL);
  }
  lock_holder = 0;
  EndIfSignalled();
}

ProvisionalName::ProvisionalName(std::filesystem::path path)
    : path_(std::move(path)), owner_(getpid()) {
  const Uninterrupted uninterrupted;
  Names().push_back(this);
}

ProvisionalName::~ProvisionalName() {
  const Uninterrupted uninterrupted;
  Remove();
  Release();
}

void ProvisionalName::Release() {
  const Uninterrupted uninterrupted;
  std::erase(Names(), this);
  owner_ = 0;
}

void ProvisionalName::Remove() const {
  if (owner_ == getpid()) {
    RemoveTree(AT_FDCWD, path_.c_str());
  }
}

}  // namespace gconv
