#include "files/temporary_path.h"

#include <array>
#include <random>
#include <string_view>
#include <utility>

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/format.h"
#include "files/descriptor.h"
#include "files/signal_block.h"

namespace gconv {
namespace {

// The head of a list that changes only within a SignalBlock, so a handler may walk it.
thread_local TemporaryPath* newest_temporary = nullptr;

// std::filesystem and readdir allocate, which a signal handler must not. No link is followed.
void RemoveTree(int parent, const char* name) {
  if (unlinkat(parent, name, 0) == 0) {
    return;
  }
  const Descriptor folder(openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  std::array<dirent64, 4> buffer;
  const auto read = [&] { return syscall(SYS_getdents64, folder.get(), &buffer, sizeof buffer); };
  for (auto size = read(); size > 0; size = read()) {
    for (decltype(size) at = 0; at < size;) {
      const auto* entry = reinterpret_cast<dirent64*>(reinterpret_cast<char*>(&buffer) + at);
      if (const std::string_view child = entry->d_name; child != "." && child != "..") {
        RemoveTree(folder.get(), entry->d_name);
      }
      at += entry->d_reclen;
    }
  }
  unlinkat(parent, name, AT_REMOVEDIR);
}

}  // namespace

TemporaryPath::TemporaryPath(std::filesystem::path path) : path_(std::move(path)) {
  const SignalBlock block;
  next_ = std::exchange(newest_temporary, this);
}

TemporaryPath::~TemporaryPath() {
  const SignalBlock block;
  Remove();
  TemporaryPath** link = &newest_temporary;
  while (*link != this) {
    link = &(*link)->next_;
  }
  *link = next_;
}

void TemporaryPath::RemoveAll() {
  for (const TemporaryPath* entry = newest_temporary; entry != nullptr; entry = entry->next_) {
    entry->Remove();
  }
}

void TemporaryPath::Remove() const {
  if (!released_) {
    RemoveTree(AT_FDCWD, path_.c_str());
  }
}

std::filesystem::path TemporaryNameIn(const std::filesystem::path& folder) {
  std::random_device random;
  return folder / Format(".gconv-{:08x}{:08x}.tmp", random(), random());
}

bool IsTemporaryName(const std::filesystem::path& path) {
  return path.filename().string().starts_with(".gconv-") && path.extension() == ".tmp";
}

}  // namespace gconv
