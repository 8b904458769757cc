#pragma once

#include <filesystem>
#include <string>
#include <utility>

#include <fcntl.h>
#include <unistd.h>

namespace gconv {

// Owns a file descriptor, or the -1 of a failed open.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (valid()) {
      close(number_);
    }
  }

  bool valid() const { return number_ >= 0; }
  int get() const { return number_; }

  // A path that leads to this very file, even if it has no name.
  std::string ProcPath() const { return "/proc/self/fd/" + std::to_string(number_); }

 private:
  int number_;
};

// Opens a file or a folder. Without O_NONBLOCK, opening a pipe would wait for a writer.
inline Descriptor OpenForReading(const std::filesystem::path& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

}  // namespace gconv
