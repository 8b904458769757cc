#pragma once

#include <filesystem>

#include <sys/types.h>

// Keeps SIGINT, SIGTERM and SIGHUP from leaving files half made. Only a signal that is about to end
// the process is caught, only while one of these objects lives, and it still ends the process. One
// that the host handles, ignores or blocks is left alone.

namespace gconv {

// Puts off such a signal while it lives. Threads take turns, and one thread may nest them.
class Uninterrupted {
 public:
  Uninterrupted();
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;
  ~Uninterrupted();
};

// A file, or a folder with its contents, that is removed when this is destroyed or such a signal
// comes. Make it and this object within one Uninterrupted.
class ProvisionalName {
 public:
  explicit ProvisionalName(std::filesystem::path path);
  ProvisionalName(const ProvisionalName&) = delete;
  ProvisionalName& operator=(const ProvisionalName&) = delete;
  ~ProvisionalName();

  const std::filesystem::path& path() const { return path_; }

  // Leaves the name alone from now on.
  void Release();

  // Safe in a signal handler. A forked child leaves its parent's names alone.
  void Remove() const;

 private:
  std::filesystem::path path_;
  pid_t owner_;  // 0 once released.
};

}  // namespace gconv
