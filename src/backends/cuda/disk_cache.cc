#include "backends/cuda/disk_cache.h"

#include <array>
#include <cstdlib>
#include <string_view>
#include <system_error>

#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/hash.h"
#include "files/input_file.h"
#include "files/output_file.h"

// An entry is a cubin, then a digest of its name and itself.

namespace gconv::cuda {
namespace {

namespace fs = std::filesystem;

constexpr size_t kDigestSize = 16;

std::string Digest(std::string_view name, Bytes cubin) {
  return HexDigest(std::array{AsBytes(name), cubin});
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
  if (!IsPrivate(folder_)) {
    return std::nullopt;
  }
  Storage file;
  try {
    file = OpenFile(folder_ / name);
  } catch (const Error&) {
    return std::nullopt;
  }
  const std::string_view entry = AsText(file.bytes());
  const std::string_view cubin = entry.substr(0, entry.size() - kDigestSize);
  if (entry.size() <= kDigestSize || !entry.ends_with(Digest(name, AsBytes(cubin)))) {
    return std::nullopt;
  }
  return std::vector(cubin.begin(), cubin.end());
}

void DiskCache::Put(const std::string& name, const std::vector<char>& cubin) const {
  std::error_code ignored;
  fs::create_directories(folder_.parent_path(), ignored);
  mkdir(folder_.c_str(), S_IRWXU);
  if (!IsPrivate(folder_)) {
    return;
  }
  const Bytes bytes = std::as_bytes(std::span(cubin));
  try {
    WriteFile(folder_ / name, std::array{bytes, AsBytes(Digest(name, bytes))});
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it will only be compiled again.
  }
}

}  // namespace gconv::cuda
