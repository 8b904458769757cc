#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/storage.h"

// Parallel work on storages a chunk at a time, so that none need be whole in memory. A list of
// chunks runs across storages, so that small ones keep the threads busy too.

namespace gconv::archive {

inline uint64_t ChunkCount(uint64_t storage_size) {
  return storage_size / kChunkSize + (storage_size % kChunkSize == 0 ? 0 : 1);
}

// 0 for a chunk past the end.
inline size_t ChunkSize(uint64_t storage_size, size_t number) {
  return number < ChunkCount(storage_size)
             ? std::min<uint64_t>(kChunkSize, storage_size - number * kChunkSize)
             : 0;
}

struct Chunk {
  size_t storage;
  size_t number;
  size_t size;
};

// Appends each chunk of a storage of this size.
void AddChunks(size_t storage, uint64_t size, std::vector<Chunk>& chunks);

// Takes a position in the list, and uninitialised memory of that chunk's size.
using ChunkJob = std::function<void(size_t position, std::span<std::byte> buffer)>;

// Runs the jobs in parallel. If any throws, no more are begun, and one error is rethrown.
void ForEachChunk(std::span<const Chunk> chunks, const ChunkJob& job);

// Likewise, and hands each buffer on to `consume`: in order, one at a time, and while other
// threads go on producing.
void ForEachChunkInOrder(std::span<const Chunk> chunks, const ChunkJob& produce,
                         const ChunkJob& consume);

}  // namespace gconv::archive
