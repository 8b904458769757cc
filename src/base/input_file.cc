#include "base/input_file.h"

#include <cerrno>
#include <cstring>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/text.h"

namespace gconv {

Storage MapFile(const std::filesystem::path& path) {
  const auto fail = [&](const char* reason) {
    Fail(ErrorCode::kBadFile, "cannot read {}: {}", Escape(path.string()), reason);
  };
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (!file.valid() || fstat(file.get(), &status) != 0) {
    fail(std::strerror(errno));
  }
  if (!S_ISREG(status.st_mode)) {
    fail(S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file");
  }
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) {
    return {};
  }
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED) {
    fail(std::strerror(errno));
  }
  const std::shared_ptr<void> mapping(address, [size](void* start) { munmap(start, size); });
  return Storage::Mapped({static_cast<const std::byte*>(address), size}, mapping);
}

}  // namespace gconv
