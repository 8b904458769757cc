#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/storage.h"

namespace gconv {

// The name of a zip file's first entry, for which the rest of the file need not be there.
std::optional<std::string> FirstEntryName(const Storage& file);

// The entries of a zip file, as its central directory lists them. Damage throws kBadFile.
class Zip {
 public:
  enum class Method { kStored, kDeflated, kOther };  // Whatever is encrypted is kOther.

  struct Entry {
    uint64_t header_offset;
    uint64_t size;
    uint64_t packed_size;
    uint32_t checksum;
    Method method;
  };

  explicit Zip(Storage file);

  const std::map<std::string_view, Entry>& entries() const { return entries_; }

  // A slice of the file, checked against its checksum when it is first read. An entry that is not
  // stored throws kUnsupported.
  Storage Open(std::string_view name) const;

  // An entry's bytes as they lie in the file, unchecked.
  Storage Packed(std::string_view name) const;

 private:
  const Entry& Find(std::string_view name) const;

  Storage file_;
  Storage directory_;  // The names lie in this.
  std::map<std::string_view, Entry> entries_;
  bool has_checksums_ = false;  // PyTorch can be told to leave them all zero.
};

}  // namespace gconv
