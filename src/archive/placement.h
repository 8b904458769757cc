#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "archive/chunks.h"

// Where the storages are, in the part of an archive between its header and its index.

namespace gconv::archive {

// A storage's chunk as the file holds it: in no bytes if it is the same as the base's, in `size`
// if it is raw, and otherwise compressed.
struct StoredChunk {
  uint64_t offset;  // In the file.
  size_t stored_size;
  size_t size;
  uint64_t hash;

  bool unchanged() const { return stored_size == 0; }
  bool raw() const { return stored_size == size; }
};

// The schema's Storage.
struct Placement {
  uint64_t offset = 0;
  uint64_t size = 0;
  std::vector<uint64_t> hashes;
  std::vector<uint64_t> ends;  // Empty if every chunk is raw.
  std::optional<uint32_t> same_as;
  std::optional<uint32_t> base;

  // Whether the storage's own bytes are in the file as they are.
  bool in_place() const { return !same_as && ends.empty(); }

  uint64_t stored_size() const;
  StoredChunk chunk(size_t number) const;
};

// Throws kBadFile unless the storages lie in order between the header and `index_offset`, their
// chunks add up, and what they refer to exists. Other code takes placements that have passed.
void CheckPlacements(std::span<const Placement> placements, uint64_t index_offset, bool has_base);

}  // namespace gconv::archive
