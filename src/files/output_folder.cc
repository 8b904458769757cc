// The new files are written to a hidden staging folder, and one rename commits them. That rename
// exchanges the staging folder for the whole destination, if the destination holds nothing else.
// Otherwise the files are moved one by one, and a journal says which set counts.

#include "files/output_folder.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <set>
#include <system_error>
#include <thread>

#include <fcntl.h>

#include "files/access.h"
#include "files/file_lock.h"
#include "files/signal_block.h"
#include "files/temporary_path.h"

namespace gconv {
namespace {

namespace fs = std::filesystem;

using Names = std::set<std::string>;

// The journal holds the new files. Until the commit it also has a subfolder for the old ones.
constexpr std::string_view kJournal = ".gconv-journal";
constexpr std::string_view kOldFiles = "old";

// Keeps two writers apart. The wait is bounded, since a script may itself hold a lock on the folder
// around the whole command.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& path) : folder_(OpenForReading(path)) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
    while (folder_.valid() && !(TryLock(folder_) && IsNamed(folder_, path)) &&
           std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      folder_ = OpenForReading(path);  // The other writer may have exchanged it.
    }
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() { Lock(folder_, LOCK_UN); }

 private:
  Descriptor folder_;
};

Names NamesIn(const fs::path& folder, const NameFilter& in_set) {
  Names names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (in_set(entry.path().filename())) {
      if (entry.is_directory()) {
        FailToWrite(entry.path(), "it is a folder");
      }
      names.insert(entry.path().filename());
    }
  }
  return names;
}

void MoveFiles(const Names& names, const fs::path& from, const fs::path& to) {
  for (const std::string& name : names) {
    fs::rename(from / name, to / name);
  }
  SyncFolder(to);
}

// A file with no predecessor is as private as all the old ones.
void InheritAccess(const fs::path& file, const fs::path& folder, const Names& old_names) {
  const Descriptor opened = OpenForReading(file);
  for (const std::string& name : old_names) {
    LimitAccess(folder / name, opened);
  }
  CopyAccess(folder / file.filename(), opened);
}

// Returns false if this cannot be done here, as on NFS, at a mount point, or in a read-only parent.
bool TryRename(const fs::path& from, const fs::path& to, unsigned flags = 0) {
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), flags) == 0) {
    return true;
  }
  const int error = errno;
  if (!std::set{EACCES, EBUSY, EINVAL, ENOSYS, EOPNOTSUPP, EPERM, EROFS, EXDEV}.contains(error)) {
    throw fs::filesystem_error("", std::error_code(error, std::generic_category()));
  }
  return false;
}

// A folder that holds other files, is another user's, or is the working folder must stay as it is.
bool MayExchange(const fs::path& folder, const NameFilter& in_set) {
  const auto is_ours = [&](const fs::path& entry) {
    return in_set(entry.filename()) || IsTemporaryName(entry);
  };
  struct stat status = {};
  return stat(folder.c_str(), &status) == 0 && (status.st_uid == geteuid() || geteuid() == 0) &&
         !fs::equivalent(folder, ".") && std::ranges::all_of(ListWithUnfinished(folder), is_ours);
}

bool CommitByExchange(const fs::path& staging, const fs::path& folder, const NameFilter& in_set) {
  TemporaryPath sibling(TemporaryNameIn(folder.parent_path()));
  if (!TryRename(staging, sibling.path())) {
    return false;
  }
  if (!TryRename(sibling.path(), folder, RENAME_EXCHANGE)) {
    fs::rename(sibling.path(), staging);
    return false;
  }
  // This is the old folder now. Another program may have added a file to it at the last moment.
  sibling.Release();
  for (const fs::path& entry : ListWithUnfinished(sibling.path())) {
    if (in_set(entry.filename())) {
      fs::remove(entry);
    } else {
      fs::rename(entry, folder / entry.filename());
    }
  }
  fs::remove(sibling.path());
  SyncFolder(folder.parent_path());
  return true;
}

// Where the rest of the set is while `folder` has a journal.
fs::path UnfinishedIn(const fs::path& folder) {
  const fs::path journal = folder / kJournal;
  return fs::exists(journal / kOldFiles) ? journal / kOldFiles : journal;
}

// Puts the old files back if the journal was not committed, and the new ones in place if it was.
void FinishJournal(const fs::path& folder, const NameFilter& in_set) {
  if (const fs::path rest = UnfinishedIn(folder); fs::exists(rest)) {
    MoveFiles(NamesIn(rest, in_set), rest, folder);
    const TemporaryPath finished(TemporaryNameIn(folder));
    fs::rename(folder / kJournal, finished.path());
    SyncFolder(folder);
  }
}

void CommitByJournal(const fs::path& staging, const fs::path& folder, const NameFilter& in_set) {
  const fs::path journal = folder / kJournal;
  fs::create_directory(staging / kOldFiles);
  fs::rename(staging, journal);
  try {
    MoveFiles(NamesIn(folder, in_set), folder, journal / kOldFiles);
    fs::rename(journal / kOldFiles, journal / "replaced");  // The commit.
    SyncFolder(journal);
    FinishJournal(folder, in_set);
  } catch (...) {
    FinishJournal(folder, in_set);
    throw;
  }
}

// Returns false if someone else made the folder first.
bool CreateFolder(const fs::path& folder, const std::function<void(const fs::path&)>& write) {
  const TemporaryPath staging(TemporaryNameIn(FolderOf(folder)));
  fs::create_directories(staging.path());
  write(staging.path());
  try {
    fs::rename(staging.path(), folder);
  } catch (const fs::filesystem_error&) {
    if (fs::is_directory(folder)) {
      return false;
    }
    throw;
  }
  SyncFolder(FolderOf(folder));
  return true;
}

void UpdateFolder(const fs::path& folder, const NameFilter& in_set,
                  const std::function<void(const fs::path&)>& write) {
  const FolderLock lock(folder);
  FinishJournal(folder, in_set);
  const TemporaryPath staging(TemporaryNameIn(folder));
  // Nobody else gets in until the files have their modes.
  if (mkdir(staging.path().c_str(), S_IRWXU) != 0) {
    throw fs::filesystem_error("", std::error_code(errno, std::generic_category()));
  }
  write(staging.path());
  const Names new_names = NamesIn(staging.path(), in_set);
  const Names old_names = NamesIn(folder, in_set);
  for (const std::string& name : new_names) {
    InheritAccess(staging.path() / name, folder, old_names);
  }
  CopyAccess(folder, OpenForReading(staging.path()));
  if (new_names.size() == 1 && std::ranges::includes(new_names, old_names)) {
    MoveFiles(new_names, staging.path(), folder);
  } else if (!MayExchange(folder, in_set) || !CommitByExchange(staging.path(), folder, in_set)) {
    CommitByJournal(staging.path(), folder, in_set);
  }
}

}  // namespace

void ReplaceFiles(const fs::path& folder, const NameFilter& in_set,
                  const std::function<void(const fs::path&)>& write) {
  const SignalBlock block;
  try {
    if (fs::exists(folder) ||
        !CreateFolder(folder.has_filename() ? folder : folder.parent_path(), write)) {
      UpdateFolder(fs::canonical(folder), in_set, write);
    }
  } catch (const fs::filesystem_error& error) {
    FailToWrite(folder, error.code().message());
  }
}

Entries ListWithUnfinished(const fs::path& folder) {
  Entries entries(fs::directory_iterator(folder), {});
  if (const fs::path rest = UnfinishedIn(folder); fs::exists(rest)) {
    entries.insert(entries.end(), fs::directory_iterator(rest), {});
  }
  return entries;
}

}  // namespace gconv
