#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "base/storage.h"

// zstd, a frame at a time. Each thread keeps its own contexts. Running out of memory says nothing
// about the data, so it throws kDevice.

namespace gconv::archive {

enum class Effort {
  kEntropy,  // Huffman coding alone. Among weights, a match is chance and costs more than it saves.
  kMatches,
};

// The frame's size, or nothing if it does not fit in `target`.
std::optional<size_t> EncodeFrame(Bytes bytes, Effort effort, std::span<std::byte> target);

// Decodes the frame that `stored` starts with. Returns the frame's size, or nothing unless it is
// well formed and exactly fills `target`.
std::optional<size_t> DecodeFrame(Bytes stored, std::span<std::byte> target);

}  // namespace gconv::archive
