#include "base/stream.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "base/parallel.h"
#include "base/read_ahead.h"

namespace gconv {

void Stream(std::span<const Storage> storages, const std::function<void(Bytes)>& consume) {
  struct Chunk {
    const Storage* storage;
    size_t number;
    std::span<std::byte> target;
  };
  const size_t capacity = kChunkSize * std::clamp(4 * ThreadCount(), 8, 32);
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector would touch memory that may go unused.
  const auto memory = std::make_unique_for_overwrite<std::byte[]>(2 * capacity);
  std::byte* buffer = memory.get();
  std::byte* other_buffer = buffer + capacity;
  std::vector<Chunk> batch;
  size_t filled = 0;
  Bytes ready;
  // Reads a batch into one buffer while the last batch is consumed from the other.
  const auto flush = [&] {
    // Starting threads would take longer than a small file does.
    const ThreadLimit limit(ready.size() + filled > kChunkSize ? 0 : 1);
    ParallelJobs(std::ssize(batch) + 1, [&](int64_t job) {
      if (job == 0) {
        consume(ready);
      } else {
        const Chunk& chunk = batch[job - 1];
        chunk.storage->ReadChunk(chunk.number, chunk.target);
      }
    });
    ready = {buffer, std::exchange(filled, 0)};
    std::swap(buffer, other_buffer);
    batch.clear();
  };
  for (const Storage& storage : storages) {
    for (size_t start = 0; start < storage.size(); start += kChunkSize) {
      const size_t size = std::min(kChunkSize, storage.size() - start);
      if (filled + size > capacity) {
        flush();
      }
      batch.push_back({&storage, start / kChunkSize, {buffer + filled, size}});
      filled += size;
    }
  }
  flush();
  consume(ready);
}

bool SameBytes(const Storage& a, const Storage& b) {
  if (a.size() != b.size()) {
    return false;
  }
  ReadAhead left(a);
  ReadAhead right(b);
  for (size_t offset = 0; offset < a.size(); offset += kChunkSize) {
    if (AsText(left.Peek(offset, kChunkSize)) != AsText(right.Peek(offset, kChunkSize))) {
      return false;
    }
  }
  return true;
}

}  // namespace gconv
