// No system call renames several files at once, and exchanging the whole folder would disturb what
// else is in it. So for a moment each name becomes a symbolic link that leads through one more
// link, and replacing that one switches them all:
//
//   NAME -> STAGE/current/NAME      STAGE/current -> old, and then new
//
// STAGE/old has hard links to the old files. Afterwards the real files are renamed over the links.

#include "files/output_folder.h"

#include <algorithm>
#include <chrono>
#include <set>
#include <system_error>
#include <thread>
#include <utility>

#include <fcntl.h>

#include "files/access.h"
#include "files/file_lock.h"
#include "files/interruption.h"
#include "files/output_file.h"

namespace gconv {
namespace {

namespace fs = std::filesystem;

using Names = std::set<std::string>;

// Keeps two writers' switches apart. The wait is bounded, since a script may itself hold a lock on
// the folder around the whole command.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder)
      : folder_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
    while (!TryLock(folder_) && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() { Lock(folder_, LOCK_UN); }

 private:
  Descriptor folder_;
};

bool MeansNoLinks(const std::error_code& error) {
  return error == std::errc::operation_not_permitted || error == std::errc::cross_device_link ||
         error == std::errc::operation_not_supported || error == std::errc::function_not_supported;
}

// A hidden folder within `folder`. It is removed afterwards, unless names still lead into it.
class Stage {
 public:
  explicit Stage(fs::path folder)
      : folder_(std::move(folder)), path_(output::TemporaryIn(folder_)) {}
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage() {
    if (!in_use_) {
      std::error_code ignored;
      fs::remove_all(path_, ignored);
    }
  }

  fs::path Fill(const std::function<void(const fs::path&)>& write) {
    fs::create_directories(path_ / "new");
    // Nobody else gets in until the files have their modes.
    std::error_code ignored;
    mode_ = fs::status(path_).permissions();
    fs::permissions(path_, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove,
                    ignored);
    write(path_ / "new");
    return path_ / "new";
  }

  void Switch(const Names& names) {
    KeepAccess(names);
    if (names.size() > 1 && LinkOld(names)) {
      in_use_ = true;
      try {
        for (const std::string& name : names) {
          Point(folder_ / name, path_.filename() / "current" / name);
        }
        output::SyncFolder(folder_);
        Point(path_ / "current", "new");
      } catch (...) {
        Settle(names, path_ / "old");
        throw;
      }
      output::SyncFolder(path_);
    }
    Settle(names, path_ / "new");
  }

 private:
  // A file with no predecessor is as private as all the old ones.
  void KeepAccess(const Names& names) const {
    for (const std::string& name : names) {
      const Descriptor file(open((path_ / "new" / name).c_str(), O_RDONLY | O_CLOEXEC));
      if (fs::exists(folder_ / name)) {
        CopyAccess(folder_ / name, file);
        continue;
      }
      for (const std::string& other : names) {
        LimitAccess(folder_ / other, file);
      }
    }
    std::error_code ignored;
    fs::permissions(path_, mode_, ignored);
  }

  // Returns false if the file system has no links.
  bool LinkOld(const Names& names) {
    try {
      fs::create_directory(path_ / "old");
      fs::create_directory_symlink("old", path_ / "current");
      for (const std::string& name : names) {
        if (fs::exists(folder_ / name)) {
          fs::create_hard_link(fs::canonical(folder_ / name), path_ / "old" / name);
        }
      }
    } catch (const fs::filesystem_error& error) {
      if (MeansNoLinks(error.code())) {
        return false;
      }
      throw;
    }
    for (const fs::path& changed : {path_ / "old", path_, folder_}) {
      output::SyncFolder(changed);
    }
    return true;
  }

  void Point(const fs::path& link, const fs::path& target) const {
    fs::create_symlink(target, path_ / "link");
    fs::rename(path_ / "link", link);
  }

  void Settle(const Names& names, const fs::path& source) {
    for (const std::string& name : names) {
      if (fs::exists(source / name)) {
        fs::rename(source / name, folder_ / name);
      } else {
        fs::remove(folder_ / name);
      }
    }
    in_use_ = false;
    output::SyncFolder(folder_);
  }

  fs::path folder_;
  fs::path path_;
  fs::perms mode_ = fs::perms::owner_all;
  bool in_use_ = false;
};

// Returns false if someone else made the folder first.
bool Create(const fs::path& folder, const std::function<void(const fs::path&)>& write) {
  const fs::path parent = output::FolderOf(folder);
  Stage stage(parent);
  try {
    fs::rename(stage.Fill(write), folder);
  } catch (const fs::filesystem_error&) {
    if (fs::is_directory(folder)) {
      return false;
    }
    throw;
  }
  output::SyncFolder(parent);
  return true;
}

void AddNames(const fs::path& folder, const std::function<bool(const std::string&)>& belongs,
              Names& names) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (belongs(entry.path().filename())) {
      if (entry.is_directory()) {
        output::FailToWrite(entry.path(), "it is a folder");
      }
      names.insert(entry.path().filename());
    }
  }
}

}  // namespace

void ReplaceFiles(const fs::path& folder, const std::function<bool(const std::string&)>& belongs,
                  const std::function<void(const fs::path&)>& write) {
  const Uninterrupted uninterrupted;
  try {
    if (!fs::exists(folder) &&
        Create(folder.has_filename() ? folder : folder.parent_path(), write)) {
      return;
    }
    Stage stage(folder);
    Names names;
    AddNames(stage.Fill(write), belongs, names);
    const FolderLock lock(folder);
    AddNames(folder, belongs, names);
    stage.Switch(names);
  } catch (const fs::filesystem_error& error) {
    output::FailToWrite(folder, error.code().message());
  }
}

}  // namespace gconv
