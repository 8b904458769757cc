#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

#include <sys/stat.h>

#include "base/storage.h"
#include "files/descriptor.h"

// Files are read rather than mapped, since another program may rewrite or shorten one at any time.
// A mapping would then give the new bytes, or SIGBUS. All failures throw kBadFile and name the
// path.

namespace gconv {

// A regular file as it was when it was opened. It outlives its removal, its renaming, and another
// file taking its name, unless the process is short of descriptors. Any thread may use one.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const std::filesystem::path& path() const { return path_; }
  size_t size() const { return status_.st_size; }

  // Throws if the file has been changed in place.
  void CheckUnchanged() const;

  // Copies what a range holds now, so follow it with CheckUnchanged, or check a hash.
  void ReadUnchecked(size_t offset, std::span<std::byte> target) const;

  // A private, writable mapping, for a caller who has accepted its risks.
  Storage Map() const;

  // Makes a hard link to this very file, whatever has its name by now. Returns whether it could.
  bool Link(const std::filesystem::path& name) const;

  // Makes `target` a copy that shares this file's blocks. Returns whether the file system could.
  bool Reflink(const Descriptor& target) const;

  // Whether `name` leads to this very file.
  bool IsAt(const std::filesystem::path& name) const;

 private:
  // The descriptor that is held, or else a new one, which `reopened` gets.
  const Descriptor& Open(Descriptor& reopened) const;
  [[noreturn]] void FailChanged() const;

  std::filesystem::path path_;
  std::filesystem::path absolute_;
  struct stat status_ = {};
  Descriptor held_;
};

// The file's bytes, read on demand. A read gives what the file held when it was opened, or throws.
Storage ContentsOf(std::shared_ptr<const InputFile> file);
Storage OpenFile(const std::filesystem::path& path);

}  // namespace gconv
