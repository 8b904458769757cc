#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/storage.h"

// Parallel work on storages a piece at a time, so that none need be whole in memory. A list of
// pieces runs across storages, so that small ones keep the threads busy too.

namespace gconv::archive {

inline uint64_t PieceCount(uint64_t storage_size) {
  return storage_size / kChunkSize + (storage_size % kChunkSize == 0 ? 0 : 1);
}

// 0 for a piece past the end.
inline size_t PieceSize(uint64_t storage_size, size_t number) {
  return number < PieceCount(storage_size)
             ? std::min<uint64_t>(kChunkSize, storage_size - number * kChunkSize)
             : 0;
}

struct Piece {
  size_t storage;
  size_t number;
  size_t size;
};

// Appends each piece of a storage of this size.
void AddPieces(size_t storage, uint64_t size, std::vector<Piece>& pieces);

// Takes a position in the list, and uninitialised memory of that piece's size.
using PieceJob = std::function<void(size_t position, std::span<std::byte> buffer)>;

// Runs the jobs in parallel. If any throws, no more are begun, and one error is rethrown.
void ForEachPiece(std::span<const Piece> pieces, const PieceJob& job);

// Likewise, and hands each buffer on to `consume`: in order, one at a time, and while other
// threads go on producing.
void ForEachPieceInOrder(std::span<const Piece> pieces, const PieceJob& produce,
                         const PieceJob& consume);

}  // namespace gconv::archive
