#pragma once

#include <cerrno>
#include <filesystem>

#include <sys/file.h>
#include <sys/stat.h>

#include "files/descriptor.h"

// Advisory locks, which last until their descriptor is closed. Where the file system has none,
// there is nothing better to do than go on.

namespace gconv {

// `operation` is one of flock's.
inline void Lock(const Descriptor& file, int operation) {
  while (flock(file.get(), operation) != 0 && errno == EINTR) {
  }
}

// Takes the exclusive lock, or returns false if someone else holds a lock.
inline bool TryLock(const Descriptor& file) {
  return flock(file.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

// Whether `name` still leads to `file`. It may have been removed while a lock was awaited.
inline bool IsNamed(const Descriptor& file, const std::filesystem::path& name) {
  struct stat opened = {};
  struct stat named = {};
  return fstat(file.get(), &opened) == 0 && stat(name.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

}  // namespace gconv
