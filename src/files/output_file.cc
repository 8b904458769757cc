#include "files/output_file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <functional>
#include <string>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/stream.h"
#include "base/text.h"
#include "files/access.h"

namespace gconv {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kNewFileMode = 0666;

// A process that is killed cannot remove its temporary file, so a later writer does.
void RemoveAbandonedFiles(const fs::path& folder) {
  const auto cutoff = fs::file_time_type::clock::now() - std::chrono::hours(24);
  for (const fs::directory_entry& entry : ListFolder(folder).value_or(Entries())) {
    std::error_code error;
    if (IsTemporaryName(entry) && entry.last_write_time(error) < cutoff && !error) {
      unlink(entry.path().c_str());
    }
  }
}

}  // namespace

void FailToWrite(const fs::path& path, std::string_view reason) {
  Fail(ErrorCode::kBadFile, "cannot write {}: {}", Escape(path.string()), reason);
}

fs::path FolderOf(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

std::optional<Entries> ListFolder(const fs::path& folder) {
  try {
    return Entries(fs::directory_iterator(folder), {});
  } catch (const fs::filesystem_error&) {
    return std::nullopt;
  }
}

void SyncFolder(const fs::path& folder) {
  // A folder may be writable yet unreadable, or on a file system that cannot sync one.
  const Descriptor opened = OpenForReading(folder);
  if (opened.valid() && fsync(opened.get()) != 0 && errno != EINVAL) {
    FailToWrite(folder, std::strerror(errno));
  }
}

OutputFile::OutputFile(fs::path path) : path_(std::move(path)) {
  struct stat existing = {};
  const bool replaces = stat(path_.c_str(), &existing) == 0;
  if (replaces && !S_ISREG(existing.st_mode)) {
    FailToWrite(path_, S_ISDIR(existing.st_mode) ? "it is a folder" : "it is not a regular file");
  }
  const mode_t mode = replaces ? S_IRUSR | S_IWUSR : kNewFileMode;
  file_ = Descriptor(open(FolderOf(path_).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
  if (!file_.valid() || access(file_.ProcPath().c_str(), F_OK) != 0) {
    OpenNamed(mode);
  }
  if (replaces) {
    CopyAccess(path_, file_);
  }
}

void OutputFile::OpenNamed(mode_t mode) {
  RemoveAbandonedFiles(FolderOf(path_));
  fatal_signals_.emplace(SignalBlock::Scope::kFatal);
  const fs::path name = TemporaryNameIn(FolderOf(path_));
  const SignalBlock block;
  file_ = Descriptor(open(name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode));
  Check(file_.valid());
  temporary_.emplace(name);
}

void OutputFile::Append(Bytes bytes) {
  // The disk starts on each stretch while the next is written, which leaves little for Commit.
  constexpr uint64_t kStretch = uint64_t{8} << 20;
  while (!bytes.empty()) {
    CheckNotSignalled();
    const Bytes part = bytes.first(std::min(bytes.size(), kStretch - size_ % kStretch));
    Overwrite(size_, part);
    size_ += part.size();
    bytes = bytes.subspan(part.size());
    if (size_ % kStretch == 0) {
      sync_file_range(file_.get(), static_cast<off_t>(size_ - kStretch), kStretch,
                      SYNC_FILE_RANGE_WRITE);
    }
  }
}

void OutputFile::CopyFrom(const InputFile& source) {
  fchmod(file_.get(), S_IRUSR | S_IWUSR);  // In case the source has lost its name.
  CopyAccess(source.path(), file_);
  if (source.Reflink(file_)) {
    size_ = source.size();
  } else {
    const auto read = std::bind_front(&InputFile::ReadUnchecked, &source);
    Stream(std::array{Storage::OnDemand(source.size(), read)}, [&](Bytes bytes) { Append(bytes); });
  }
  source.CheckUnchanged();
}

void OutputFile::Overwrite(uint64_t offset, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t written =
        pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written == 0) {
      FailToWrite(path_, std::strerror(ENOSPC));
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
  MoveIntoPlace();
  SyncFolder(FolderOf(path_));
}

void OutputFile::Sync() {
  Check(fsync(file_.get()) == 0);
  CheckNotSignalled();
}

bool OutputFile::TryName(const fs::path& name) {
  const std::string source = temporary_ ? temporary_->path().string() : file_.ProcPath();
  if (linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0) {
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

void OutputFile::MoveIntoPlace() {
  const SignalBlock block;
  if (!temporary_) {
    if (TryName(path_)) {
      return;
    }
    // Only a file with a name can replace another.
    const fs::path name = TemporaryNameIn(FolderOf(path_));
    Check(TryName(name));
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
    FailToWrite(path_, std::strerror(errno));
  }
}

// Unwinding removes the temporary file and ends the block, and then the signal ends the process.
void OutputFile::CheckNotSignalled() const {
  if (fatal_signals_ && fatal_signals_->HasPending()) {
    FailToWrite(path_, std::strerror(EINTR));
  }
}

void WriteFile(const fs::path& path, std::span<const Bytes> parts) {
  OutputFile file(path);
  for (const Bytes part : parts) {
    file.Append(part);
  }
  file.Commit();
}

}  // namespace gconv
