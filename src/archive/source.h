#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "base/storage.h"

namespace gconv::archive {

// An archive's bytes, on this machine or another. Several threads may use one at once.
class Source {
 public:
  virtual ~Source() = default;

  // What the user calls it, for messages.
  virtual std::string name() const = 0;

  // An absolute path, or a URL.
  virtual std::string location() const = 0;

  virtual uint64_t size() const = 0;

  // The whole file if it is mapped, else nothing.
  virtual Storage mapping() const = 0;

  // Bytes that lie within the file: a span of the mapping, if there is one.
  virtual Storage Range(uint64_t offset, uint64_t size) const = 0;

  // A quicker way to copy a range, which may fail or give the bytes of a file that has taken this
  // one's place. It is for bytes whose hash is known.
  virtual bool TryRead(uint64_t /*offset*/, std::span<std::byte> /*target*/) const { return false; }

  // The file of this name in the same folder, or null if there is none.
  virtual std::shared_ptr<const Source> Beside(const std::string& file_name) const = 0;
};

// `file` is the mapping of `path`.
std::shared_ptr<const Source> LocalSource(Storage file, const std::filesystem::path& path);

// Null unless `path` leads to a regular file.
std::shared_ptr<const Source> FindLocalSource(const std::filesystem::path& path);

}  // namespace gconv::archive
