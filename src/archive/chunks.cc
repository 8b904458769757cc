#include "archive/chunks.h"

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <utility>

#include "base/cancellation.h"
#include "base/parallel.h"

namespace gconv::archive {
namespace {

// How far producers may run ahead of the consumer. This bounds the memory in use.
constexpr size_t kChunksPerThread = 4;

// NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector would touch memory that may go unused.
using Buffer = std::unique_ptr<std::byte[]>;

Buffer MakeBuffer(size_t size) {
  return std::make_unique_for_overwrite<std::byte[]>(size);  // NOLINT(modernize-avoid-c-arrays)
}

size_t LargestSize(std::span<const Chunk> chunks) {
  return chunks.empty() ? 0 : std::ranges::max(chunks, {}, &Chunk::size).size;
}

// A thread with less than a whole chunk to do would take longer to start than to work.
int ThreadsFor(std::span<const Chunk> chunks) {
  uint64_t total = 0;
  for (const Chunk& chunk : chunks) {
    total += chunk.size;
  }
  return static_cast<int>(std::clamp<uint64_t>(total / kChunkSize, 1, ThreadCount()));
}

class Pipeline {
 public:
  Pipeline(std::span<const Chunk> chunks, size_t window)
      : chunks_(chunks), buffer_size_(LargestSize(chunks)), produced_(window) {}

  // What each thread does.
  void Work(const ChunkJob& produce, const ChunkJob& consume) {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return stopped_ || begun_ < consumed_ + produced_.size(); });
      if (stopped_ || begun_ == chunks_.size()) {
        return;
      }
      const size_t position = begun_++;
      Buffer buffer = TakeBuffer();
      RunUnlocked(lock, produce, position, buffer);
      Slot(position) = std::move(buffer);
      // A slot is empty while it is being consumed, so only one thread at a time gets in here.
      while (!stopped_ && Slot(consumed_) != nullptr) {
        buffer = std::move(Slot(consumed_));
        RunUnlocked(lock, consume, consumed_, buffer);
        spare_.push_back(std::move(buffer));
        ++consumed_;
        changed_.notify_all();
      }
    }
  }

  void Stop() {
    const std::scoped_lock lock(mutex_);
    stopped_ = true;
    changed_.notify_all();
  }

 private:
  Buffer& Slot(size_t position) { return produced_[position % produced_.size()]; }

  // The last one used is the likeliest to be in a cache.
  Buffer TakeBuffer() {
    if (spare_.empty()) {
      return MakeBuffer(buffer_size_);
    }
    Buffer buffer = std::move(spare_.back());
    spare_.pop_back();
    return buffer;
  }

  void RunUnlocked(std::unique_lock<std::mutex>& lock, const ChunkJob& job, size_t position,
                   const Buffer& buffer) {
    lock.unlock();
    ThrowIfCancelled();
    job(position, {buffer.get(), chunks_[position].size});
    lock.lock();
  }

  std::span<const Chunk> chunks_;
  size_t buffer_size_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Buffer> produced_;  // A ring of those that await their turn.
  std::vector<Buffer> spare_;
  size_t begun_ = 0;
  size_t consumed_ = 0;
  bool stopped_ = false;
};

}  // namespace

void AddChunks(size_t storage, uint64_t size, std::vector<Chunk>& chunks) {
  for (size_t number = 0; number < ChunkCount(size); ++number) {
    chunks.push_back({storage, number, ChunkSize(size, number)});
  }
}

void ForEachChunk(std::span<const Chunk> chunks, const ChunkJob& job) {
  const size_t buffer_size = LargestSize(chunks);
  std::atomic<size_t> next = 0;
  ParallelFor(ThreadsFor(chunks), 1, [&](int64_t, int64_t) {
    const Buffer buffer = MakeBuffer(buffer_size);
    try {
      for (size_t position = next++; position < chunks.size(); position = next++) {
        ThrowIfCancelled();
        job(position, {buffer.get(), chunks[position].size});
      }
    } catch (...) {
      next = chunks.size();
      throw;
    }
  });
}

void ForEachChunkInOrder(std::span<const Chunk> chunks, const ChunkJob& produce,
                         const ChunkJob& consume) {
  const int threads = ThreadsFor(chunks);
  Pipeline pipeline(chunks, kChunksPerThread * threads);
  ParallelFor(threads, 1, [&](int64_t, int64_t) {
    try {
      pipeline.Work(produce, consume);
    } catch (...) {
      pipeline.Stop();
      throw;
    }
  });
}

}  // namespace gconv::archive
