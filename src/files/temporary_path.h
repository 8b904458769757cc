#pragma once

#include <filesystem>

namespace gconv {

// A file, or a folder with its contents, that is removed when this object is destroyed. Create the
// file and the object within one SignalBlock, and destroy the object on the same thread.
class TemporaryPath {
 public:
  explicit TemporaryPath(std::filesystem::path path);
  TemporaryPath(const TemporaryPath&) = delete;
  TemporaryPath& operator=(const TemporaryPath&) = delete;
  ~TemporaryPath();

  const std::filesystem::path& path() const { return path_; }

  // Leaves the path alone from now on.
  void Release() { released_ = true; }

  // Removes all of this thread's temporary paths. It is for a signal handler that ends the process.
  static void RemoveAll();

 private:
  void Remove() const;

  std::filesystem::path path_;
  bool released_ = false;
  TemporaryPath* next_ = nullptr;  // In this thread's list.
};

// A hidden name in `folder` that nothing has.
std::filesystem::path TemporaryNameIn(const std::filesystem::path& folder);
bool IsTemporaryName(const std::filesystem::path& path);

}  // namespace gconv
