#include "archive/duplicates.h"

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <utility>

#include "archive/chunks.h"
#include "base/hash.h"

namespace gconv::archive {
namespace {

// A storage's size, and a hash of as much as has been read of it.
using Key = std::pair<uint64_t, uint64_t>;

// Adds chunks `first` to `last` to each key that does not yet set its storage apart.
void Refine(std::span<const Storage> storages, size_t first, size_t last, std::vector<Key>& keys) {
  std::map<Key, size_t> counts;
  for (const Key& key : keys) {
    ++counts[key];
  }
  std::vector<Chunk> chunks;
  for (size_t i = 0; i < storages.size(); ++i) {
    const size_t end = counts[keys[i]] > 1 ? ChunkCount(storages[i].size()) : 0;
    for (size_t number = first; number < end && number <= last; ++number) {
      chunks.push_back({i, number, ChunkSize(storages[i].size(), number)});
    }
  }
  std::vector<uint64_t> hashes(chunks.size());
  ForEachChunk(chunks, [&](size_t position, std::span<std::byte> buffer) {
    storages[chunks[position].storage].ReadChunk(chunks[position].number, buffer);
    hashes[position] = Hash(buffer);
  });
  for (size_t position = 0; position < chunks.size(); ++position) {
    uint64_t& hash = keys[chunks[position].storage].second;
    const std::array both = {hash, hashes[position]};
    hash = Hash(std::as_bytes(std::span(both)));
  }
}

// The hash is too weak to be taken at its word.
void Confirm(std::span<const Storage> storages, std::vector<size_t>& originals) {
  std::vector<Chunk> chunks;
  for (size_t i = 0; i < storages.size(); ++i) {
    AddChunks(i, originals[i] != i ? storages[i].size() : 0, chunks);
  }
  // Each buffer holds a chunk and the original's.
  for (Chunk& chunk : chunks) {
    chunk.size *= 2;
  }
  std::vector<std::atomic<bool>> differs(storages.size());
  ForEachChunk(chunks, [&](size_t position, std::span<std::byte> buffer) {
    const auto& [storage, number, size] = chunks[position];
    storages[storage].ReadChunk(number, buffer.first(size / 2));
    storages[originals[storage]].ReadChunk(number, buffer.last(size / 2));
    if (AsText(buffer.first(size / 2)) != AsText(buffer.last(size / 2))) {
      differs[storage] = true;
    }
  });
  for (size_t i = 0; i < storages.size(); ++i) {
    originals[i] = differs[i] ? i : originals[i];
  }
}

}  // namespace

std::vector<size_t> FindOriginals(std::span<const Storage> storages) {
  std::vector<Key> keys;
  for (const Storage& storage : storages) {
    keys.emplace_back(storage.size(), 0);
  }
  Refine(storages, 0, 0, keys);
  Refine(storages, 1, SIZE_MAX, keys);
  std::map<Key, size_t> firsts;
  std::vector<size_t> originals(storages.size());
  for (size_t i = 0; i < storages.size(); ++i) {
    originals[i] = firsts.try_emplace(keys[i], i).first->second;
  }
  Confirm(storages, originals);
  return originals;
}

}  // namespace gconv::archive
