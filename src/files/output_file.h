#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/storage.h"
#include "files/descriptor.h"
#include "files/interruption.h"

// Every file that gconv writes goes through here. All failures throw kBadFile and name the path.

namespace gconv {

// A file that appears whole at Commit, or not at all. Until then, whatever is at `path` is
// untouched, and a process that dies leaves nothing behind where the file system allows.
// It is as private as the file that it replaces.
// A symbolic link at `path` is replaced, not followed: its target may be shared.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);

  void Append(Bytes bytes);

  // Replaces bytes that were already appended.
  void Overwrite(uint64_t offset, Bytes bytes);

  uint64_t size() const { return size_; }

  // Syncs the file, renames it into place and syncs its folder.
  void Commit();

 private:
  friend class SideFiles;

  void Sync();
  // Gives the file this name, or returns false if the name is taken.
  bool Claim(const std::filesystem::path& name);
  void TakePlace();
  void RenameTo(const std::filesystem::path& name);
  void Check(bool succeeded) const;

  std::filesystem::path path_;
  Descriptor file_;
  std::optional<ProvisionalName> temporary_;  // Empty while the file has no name.
  uint64_t size_ = 0;
};

// Writes the concatenation of `pieces` as an OutputFile.
void WriteFile(const std::filesystem::path& path, std::span<const Bytes> pieces);

using Entries = std::vector<std::filesystem::directory_entry>;

// For the other writers.
namespace output {

[[noreturn]] void FailToWrite(const std::filesystem::path& path, std::string_view reason);

std::filesystem::path FolderOf(const std::filesystem::path& path);

// A hidden name that nothing has.
std::filesystem::path TemporaryIn(const std::filesystem::path& folder);
bool IsTemporary(const std::filesystem::path& path);

// Nothing unless all of the folder could be listed.
std::optional<Entries> List(const std::filesystem::path& folder);

// Makes the names in a folder durable.
void SyncFolder(const std::filesystem::path& folder);

}  // namespace output

}  // namespace gconv
