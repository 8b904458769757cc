#include "backends/cuda/disk_cache.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string_view>
#include <system_error>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"

// An entry is a cubin, followed by a digest of its name and contents. It is written under a
// temporary name and then renamed. Nothing is synced, since the digest reveals an entry that a
// crash damaged.

namespace gconv::cuda {
namespace {

namespace fs = std::filesystem;

constexpr size_t kDigestSize = 16;
constexpr size_t kMaxEntrySize = size_t{1} << 28;  // A larger file is not a kernel.

std::string EntryDigest(std::string_view name, std::span<const char> cubin) {
  return HexDigest(std::array{AsBytes(name), std::as_bytes(cubin)});
}

// The XDG specification has a relative path ignored.
std::optional<fs::path> FolderIn(const char* variable) {
  const char* text = std::getenv(variable);
  return text != nullptr && *text == '/' ? std::optional<fs::path>(text) : std::nullopt;
}

// Kernels are code, so nobody else may have put them there.
bool IsPrivate(const fs::path& folder) {
  struct stat status = {};
  return stat(folder.c_str(), &status) == 0 && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace

DiskCache::DiskCache() {
  if (const std::optional<fs::path> cache = FolderIn("XDG_CACHE_HOME")) {
    folder_ = *cache / "gconv/kernels";
  } else if (const std::optional<fs::path> home = FolderIn("HOME")) {
    folder_ = *home / ".cache/gconv/kernels";
  }
}

std::optional<std::vector<char>> DiskCache::Find(const std::string& name) const {
  std::error_code error;
  const uintmax_t size = fs::file_size(folder_ / name, error);
  if (!IsPrivate(folder_) || error || size <= kDigestSize || size > kMaxEntrySize) {
    return std::nullopt;
  }
  std::vector<char> cubin(size - kDigestSize);
  std::string digest(kDigestSize, '\0');
  std::ifstream file(folder_ / name, std::ios::binary);
  file.read(cubin.data(), std::ssize(cubin)).read(digest.data(), kDigestSize);
  if (digest != EntryDigest(name, cubin)) {
    return std::nullopt;
  }
  return cubin;
}

void DiskCache::Put(const std::string& name, const std::vector<char>& cubin) const {
  std::error_code ignored;
  fs::create_directories(folder_.parent_path(), ignored);
  mkdir(folder_.c_str(), S_IRWXU);
  std::string temporary = folder_ / (name + ".XXXXXX");
  const int descriptor = IsPrivate(folder_) ? mkostemp(temporary.data(), O_CLOEXEC) : -1;
  if (descriptor < 0) {
    return;
  }
  const std::string entry = std::string(cubin.begin(), cubin.end()) + EntryDigest(name, cubin);
  const bool written = write(descriptor, entry.data(), entry.size()) == std::ssize(entry);
  if (close(descriptor) != 0 || !written ||
      rename(temporary.c_str(), (folder_ / name).c_str()) != 0) {
    unlink(temporary.c_str());  // The kernel will only be compiled again.
  }
}

}  // namespace gconv::cuda
