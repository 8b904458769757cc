#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/storage.h"
#include "files/descriptor.h"
#include "files/input_file.h"
#include "files/signal_block.h"
#include "files/temporary_path.h"

// Every file that gconv writes goes through here. All failures throw kBadFile and name the path.

namespace gconv {

// A file that appears whole at Commit, or not at all. Until then, whatever is at `path` is
// untouched, and a process that dies leaves nothing behind where the file system allows.
// It is as private as the file that it replaces.
// A symbolic link at `path` is replaced, not followed: its target may be shared.
// Create, commit and destroy it on one thread.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);

  void Append(Bytes bytes);

  // Fills a new file with a copy of `source`, and makes it as private as that.
  void CopyFrom(const InputFile& source);

  // Replaces bytes that were already appended.
  void Overwrite(uint64_t offset, Bytes bytes);

  uint64_t size() const { return size_; }

  // Syncs the file, renames it into place and syncs its folder.
  void Commit();

 private:
  friend class SideFiles;

  void OpenNamed(mode_t mode);
  void Sync();
  // Gives the file this name, or returns false if the name is taken.
  bool TryName(const std::filesystem::path& name);
  void MoveIntoPlace();
  void RenameTo(const std::filesystem::path& name);
  void Check(bool succeeded) const;
  void CheckNotSignalled() const;

  std::filesystem::path path_;
  Descriptor file_;
  std::optional<SignalBlock> fatal_signals_;  // Only if the file is written under a name.
  std::optional<TemporaryPath> temporary_;    // Empty while the file has no name.
  uint64_t size_ = 0;
};

// Writes the concatenation of `parts` as an OutputFile.
void WriteFile(const std::filesystem::path& path, std::span<const Bytes> parts);

using Entries = std::vector<std::filesystem::directory_entry>;

[[noreturn]] void FailToWrite(const std::filesystem::path& path, std::string_view reason);

std::filesystem::path FolderOf(const std::filesystem::path& path);

// Returns nothing unless all of the folder could be listed.
std::optional<Entries> ListFolder(const std::filesystem::path& folder);

// Makes the names in a folder durable.
void SyncFolder(const std::filesystem::path& folder);

}  // namespace gconv
