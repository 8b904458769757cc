// A library for LD_PRELOAD. It logs each call that changes the file system to standard error, as
// "@NAME", and makes one of them go wrong.
//
//   FAULT_AT   which call, counting from 1
//   FAULT      error: that call fails        full: so does each later one that needs room
//              short: it writes only half    stop: the process stops before it
//              a number: the process gets that signal before it
//   FAULT_LACKS   "tmpfile" for a file system without O_TMPFILE, and "links" for one that also
//                 has no links and cannot exchange two names
//   FAULT_REMOVES if it is set, removing a file is such a call too

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace {

std::string_view Setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

enum class Outcome { kProceed, kFail, kShorten };

Outcome Decide(const char* name, bool needs_room) {
  static std::atomic<int64_t> calls = 0;
  const auto number = [](const char* setting) {
    return Setting(setting).empty() ? 0 : std::strtol(std::getenv(setting), nullptr, 10);
  };
  const int64_t call = ++calls;
  const std::string_view fault = Setting("FAULT");
  std::fprintf(stderr, "@%s\n", name);
  if (fault == "full" && call >= number("FAULT_AT") && needs_room) {
    errno = ENOSPC;
    return Outcome::kFail;
  }
  if (call != number("FAULT_AT") || fault == "full") {
    return Outcome::kProceed;
  }
  if (fault == "error" || fault == "short") {
    errno = EIO;
    return fault == "error" ? Outcome::kFail : Outcome::kShorten;
  }
  kill(getpid(), fault == "stop" ? SIGSTOP : static_cast<int>(number("FAULT")));
  return Outcome::kProceed;
}

template <typename... Arguments>
int Call(const char* name, bool needs_room, int number, Arguments... arguments) {
  return Decide(name, needs_room) == Outcome::kFail
             ? -1
             : static_cast<int>(syscall(number, arguments...));
}

int Refuse(int error) {
  errno = error;
  return -1;
}

}  // namespace

#pragma GCC visibility push(default)

int Open(const char* path, int flags, mode_t mode) asm("open");
ssize_t WriteAt(int file, const void* bytes, size_t count, off_t offset) asm("pwrite");
int Sync(int file) asm("fsync");
int LinkAt(int from_folder, const char* from, int to_folder, const char* to,
           int flags) asm("linkat");
int Link(const char* from, const char* to) asm("link");
int SymbolicLink(const char* target, const char* path) asm("symlink");
int Rename(const char* from, const char* to) asm("rename");
int RenameAt(int from_folder, const char* from, int to_folder, const char* to,
             unsigned flags) asm("renameat2");
int MakeFolder(const char* path, mode_t mode) asm("mkdir");
int Remove(const char* path) asm("remove");

#pragma GCC visibility pop

int Open(const char* path, int flags, mode_t mode) {
  if ((flags & O_ACCMODE) == O_RDONLY) {
    return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, 0));
  }
  if ((flags & O_TMPFILE) == O_TMPFILE && !Setting("FAULT_LACKS").empty()) {
    return Refuse(EOPNOTSUPP);
  }
  return Call("open", true, SYS_openat, AT_FDCWD, path, flags, mode);
}

ssize_t WriteAt(int file, const void* bytes, size_t count, off_t offset) {
  const Outcome outcome = Decide("write", true);
  const size_t taken = outcome == Outcome::kShorten ? (count + 1) / 2 : count;
  return outcome == Outcome::kFail ? -1 : syscall(SYS_pwrite64, file, bytes, taken, offset);
}

// A process cannot tell whether a sync was made, and a real one takes long.
int Sync(int /*file*/) {
  return Decide("sync", false) == Outcome::kFail ? -1 : 0;
}

int LinkAt(int from_folder, const char* from, int to_folder, const char* to, int flags) {
  return Setting("FAULT_LACKS") == "links"
             ? Refuse(EPERM)
             : Call("link", true, SYS_linkat, from_folder, from, to_folder, to, flags);
}

int Link(const char* from, const char* to) {
  return LinkAt(AT_FDCWD, from, AT_FDCWD, to, 0);
}

int SymbolicLink(const char* target, const char* path) {
  return Setting("FAULT_LACKS") == "links"
             ? Refuse(EPERM)
             : Call("symlink", true, SYS_symlinkat, target, AT_FDCWD, path);
}

int RenameAt(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) {
  return flags != 0 && Setting("FAULT_LACKS") == "links"
             ? Refuse(EINVAL)
             : Call("rename", false, SYS_renameat2, from_folder, from, to_folder, to, flags);
}

int Rename(const char* from, const char* to) {
  return RenameAt(AT_FDCWD, from, AT_FDCWD, to, 0);
}

int Remove(const char* path) {
  if (!Setting("FAULT_REMOVES").empty() && Decide("remove", false) == Outcome::kFail) {
    return -1;
  }
  const int result = unlink(path);
  return result != 0 && errno == EISDIR ? rmdir(path) : result;
}

int MakeFolder(const char* path, mode_t mode) {
  return Call("mkdir", true, SYS_mkdirat, AT_FDCWD, path, mode);
}
