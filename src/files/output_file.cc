#include "files/output_file.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <random>
#include <string>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/text.h"
#include "files/access.h"

namespace gconv {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kNewFileMode = 0666;

std::string ProcessLink(const Descriptor& file) {
  return Format("/proc/self/fd/{}", file.get());
}

bool Link(const fs::path& file, const fs::path& name) {
  return linkat(AT_FDCWD, file.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

}  // namespace

namespace output {

void FailToWrite(const fs::path& path, std::string_view reason) {
  Fail(ErrorCode::kBadFile, "cannot write {}: {}", Escape(path.string()), reason);
}

fs::path FolderOf(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

fs::path TemporaryIn(const fs::path& folder) {
  std::random_device random;
  return folder / Format(".gconv-{:08x}{:08x}.tmp", random(), random());
}

bool IsTemporary(const fs::path& path) {
  return path.filename().string().starts_with(".gconv-") && path.extension() == ".tmp";
}

std::optional<Entries> List(const fs::path& folder) {
  try {
    return Entries(fs::directory_iterator(folder), {});
  } catch (const fs::filesystem_error&) {
    return std::nullopt;
  }
}

void SyncFolder(const fs::path& folder) {
  // A folder may be writable yet unreadable, or on a file system that cannot sync one.
  const Descriptor opened(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (opened.valid() && fsync(opened.get()) != 0 && errno != EINVAL) {
    FailToWrite(folder, std::strerror(errno));
  }
}

}  // namespace output

OutputFile::OutputFile(fs::path path) : path_(std::move(path)) {
  struct stat existing = {};
  const bool replaces = stat(path_.c_str(), &existing) == 0;
  if (replaces && !S_ISREG(existing.st_mode)) {
    output::FailToWrite(path_,
                        S_ISDIR(existing.st_mode) ? "it is a folder" : "it is not a regular file");
  }
  const fs::path folder = output::FolderOf(path_);
  const mode_t mode = replaces ? S_IRUSR | S_IWUSR : kNewFileMode;
  file_ = Descriptor(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
  if (!file_.valid() || access(ProcessLink(file_).c_str(), F_OK) != 0) {
    const fs::path name = output::TemporaryIn(folder);
    const Uninterrupted uninterrupted;
    file_ = Descriptor(open(name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode));
    Check(file_.valid());
    temporary_.emplace(name);
  }
  if (replaces) {
    CopyAccess(path_, file_);
  }
}

void OutputFile::Append(Bytes bytes) {
  // The disk starts on each stretch while the next is written, which leaves little for Commit.
  constexpr uint64_t kStretch = uint64_t{8} << 20;
  while (!bytes.empty()) {
    const Bytes piece = bytes.first(std::min(bytes.size(), kStretch - size_ % kStretch));
    Overwrite(size_, piece);
    size_ += piece.size();
    bytes = bytes.subspan(piece.size());
    if (size_ % kStretch == 0) {
      sync_file_range(file_.get(), static_cast<off_t>(size_ - kStretch), kStretch,
                      SYNC_FILE_RANGE_WRITE);
    }
  }
}

void OutputFile::Overwrite(uint64_t offset, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t written =
        pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written == 0) {
      output::FailToWrite(path_, std::strerror(ENOSPC));
    }
    Check(written > 0 || errno == EINTR);
    if (written > 0) {
      bytes = bytes.subspan(written);
      offset += written;
    }
  }
}

void OutputFile::Commit() {
  Sync();
  TakePlace();
  output::SyncFolder(output::FolderOf(path_));
}

void OutputFile::Sync() {
  Check(fsync(file_.get()) == 0);
}

bool OutputFile::Claim(const fs::path& name) {
  if (Link(temporary_ ? temporary_->path() : fs::path(ProcessLink(file_)), name)) {
    temporary_.reset();
    return true;
  }
  if (errno == EEXIST) {
    return false;
  }
  // A file system with no hard links can only look first.
  Check(temporary_.has_value());
  if (access(name.c_str(), F_OK) == 0) {
    return false;
  }
  RenameTo(name);
  return true;
}

void OutputFile::TakePlace() {
  const Uninterrupted uninterrupted;
  if (!temporary_) {
    if (Claim(path_)) {
      return;
    }
    // Only a file with a name can replace another.
    const fs::path name = output::TemporaryIn(output::FolderOf(path_));
    Check(Claim(name));
    temporary_.emplace(name);
  }
  RenameTo(path_);
}

void OutputFile::RenameTo(const fs::path& name) {
  Check(std::rename(temporary_->path().c_str(), name.c_str()) == 0);
  temporary_->Release();
  temporary_.reset();
}

void OutputFile::Check(bool succeeded) const {
  if (!succeeded) {
    output::FailToWrite(path_, std::strerror(errno));
  }
}

void WriteFile(const fs::path& path, std::span<const Bytes> pieces) {
  OutputFile file(path);
  for (const Bytes piece : pieces) {
    file.Append(piece);
  }
  file.Commit();
}

}  // namespace gconv
