#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>

#include "base/storage.h"
#include "files/input_file.h"

namespace gconv::archive {

// An archive's bytes, on this machine or another. Several threads may use one at once.
class Source {
 public:
  virtual ~Source() = default;

  // What the user calls it, for messages.
  virtual std::string name() const = 0;

  // An absolute path, or a URL.
  virtual std::string location() const = 0;

  // The whole file. A part that is read on demand may have been changed since the file was opened,
  // so check its hash.
  virtual Storage contents() const = 0;
  size_t size() const { return contents().size(); }

  // Null unless it is a file on this machine.
  virtual const InputFile* file() const { return nullptr; }

  // The file at this path from the same folder, or null if there is none.
  virtual std::shared_ptr<const Source> Beside(const std::string& relative) const = 0;
};

std::shared_ptr<const Source> LocalSource(std::shared_ptr<const InputFile> file);

// For bytes that stand for the file at `path`.
std::shared_ptr<const Source> LocalSource(Storage contents, const std::filesystem::path& path);

// Null unless `path` leads to a regular file.
std::shared_ptr<const Source> FindLocalSource(const std::filesystem::path& path);

}  // namespace gconv::archive
