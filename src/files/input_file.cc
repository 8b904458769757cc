#include "files/input_file.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"

namespace gconv {
namespace {

namespace fs = std::filesystem;

std::atomic<rlim_t> held_count = 0;

// A model may have thousands of side files, and the host needs descriptors too.
bool MayHoldAnother() {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  return held_count < limit.rlim_cur / 2;
}

[[noreturn]] void FailToRead(const fs::path& path, std::string_view reason) {
  Fail(ErrorCode::kBadFile, "cannot read {}: {}", Escape(path.string()), reason);
}

bool SameFile(const struct stat& a, const struct stat& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool SameTime(const timespec& a, const timespec& b) {
  return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

bool SameLinksAndAccess(const struct stat& a, const struct stat& b) {
  return a.st_nlink == b.st_nlink && a.st_mode == b.st_mode && a.st_uid == b.st_uid &&
         a.st_gid == b.st_gid;
}

}  // namespace

InputFile::InputFile(fs::path path) : path_(std::move(path)) {
  Descriptor file = OpenForReading(path_);
  if (!file.valid() || fstat(file.get(), &status_) != 0) {
    FailToRead(path_, std::strerror(errno));
  }
  if (!S_ISREG(status_.st_mode)) {
    FailToRead(path_, S_ISDIR(status_.st_mode) ? "it is a folder" : "it is not a regular file");
  }
  std::error_code ignored;
  absolute_ = fs::absolute(path_, ignored);
  if (MayHoldAnother()) {
    held_ = std::move(file);
    ++held_count;
  }
}

InputFile::~InputFile() {
  if (held_.valid()) {
    --held_count;
  }
}

void InputFile::CheckUnchanged() const {
  Descriptor reopened;
  struct stat now = {};
  if (fstat(Open(reopened).get(), &now) != 0) {
    FailToRead(path_, std::strerror(errno));
  }
  // A write sets the modification time before it changes a byte.
  if (!SameFile(now, status_) || now.st_size != status_.st_size ||
      !SameTime(now.st_mtim, status_.st_mtim)) {
    FailChanged();
  }
  // `cp -p` can set that back, but not the status time. Renaming, linking and chmod move this one
  // too, and they are harmless.
  if (!SameTime(now.st_ctim, status_.st_ctim) && SameLinksAndAccess(now, status_) &&
      IsAt(absolute_)) {
    FailChanged();
  }
}

void InputFile::ReadUnchecked(size_t offset, std::span<std::byte> target) const {
  Descriptor reopened;
  const int file = Open(reopened).get();
  while (!target.empty()) {
    const ssize_t count = pread(file, target.data(), target.size(), static_cast<off_t>(offset));
    if (count > 0) {
      target = target.subspan(count);
      offset += count;
    } else if (count == 0) {
      FailChanged();
    } else if (errno != EINTR) {
      FailToRead(path_, std::strerror(errno));
    }
  }
}

Storage InputFile::Map() const {
  Descriptor reopened;
  const size_t length = size();
  void* address =
      mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE, Open(reopened).get(), 0);
  if (address == MAP_FAILED) {
    FailToRead(path_, std::strerror(errno));
  }
  const std::shared_ptr<void> mapping(address, [length](void* start) { munmap(start, length); });
  return Storage({static_cast<const std::byte*>(address), length}, mapping);
}

bool InputFile::Link(const fs::path& name) const {
  Descriptor reopened;
  const std::string source = Open(reopened).ProcPath();
  return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

bool InputFile::Reflink(const Descriptor& target) const {
  Descriptor reopened;
  return ioctl(target.get(), FICLONE, Open(reopened).get()) == 0;
}

bool InputFile::IsAt(const fs::path& name) const {
  struct stat other = {};
  return stat(name.c_str(), &other) == 0 && SameFile(other, status_);
}

const Descriptor& InputFile::Open(Descriptor& reopened) const {
  if (held_.valid()) {
    return held_;
  }
  reopened = OpenForReading(absolute_);
  struct stat now = {};
  if (!reopened.valid() || fstat(reopened.get(), &now) != 0) {
    FailToRead(path_, std::strerror(errno));
  }
  if (!SameFile(now, status_)) {
    FailChanged();
  }
  return reopened;
}

void InputFile::FailChanged() const {
  FailToRead(path_, "it has been changed since it was opened. Open it again.");
}

Storage ContentsOf(std::shared_ptr<const InputFile> file) {
  const size_t size = file->size();
  const auto read = [input = std::move(file)](size_t offset, std::span<std::byte> target) {
    const auto count = static_cast<int64_t>((target.size() + kChunkSize - 1) / kChunkSize);
    ParallelJobs(count, [&](int64_t job) {
      const std::span<std::byte> rest = target.subspan(job * kChunkSize);
      input->ReadUnchecked(offset + job * kChunkSize,
                           rest.first(std::min(rest.size(), kChunkSize)));
    });
    input->CheckUnchanged();
  };
  return Storage::OnDemand(size, read);
}

Storage OpenFile(const fs::path& path) {
  return ContentsOf(std::make_shared<InputFile>(path));
}

}  // namespace gconv
