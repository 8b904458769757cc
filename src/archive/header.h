#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/storage.h"

namespace gconv::archive {

inline constexpr size_t kHeaderSize = 64;
inline constexpr uint32_t kFormatVersion = 1;

// Storages and the index start at multiples of this.
inline constexpr uint64_t kAlignment = 64;

// How many times larger than its stored bytes a compressed index may be.
inline constexpr uint64_t kHighestIndexRatio = 64;

// Where the index is. It ends where the file does.
struct Header {
  uint64_t index_offset = 0;
  uint64_t index_size = 0;
  uint64_t index_hash = 0;
  uint64_t decoded_index_size = 0;  // 0 unless the index is compressed.
  uint64_t reserved = 0;
};

// Whether `file` starts with the magic number, with at most one byte wrong, or is a start of it.
bool ResemblesMagic(Bytes file);

std::array<std::byte, kHeaderSize> EncodeHeader(const Header& header);

// Checks the header, which `start` holds unless the file is shorter, and the length that it gives.
Header DecodeHeader(Bytes start, uint64_t file_size);

}  // namespace gconv::archive
