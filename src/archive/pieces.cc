#include "archive/pieces.h"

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
constexpr size_t kPiecesPerThread = 4;

// NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector would touch memory that may go unused.
using Buffer = std::unique_ptr<std::byte[]>;

Buffer MakeBuffer(size_t size) {
  return std::make_unique_for_overwrite<std::byte[]>(size);  // NOLINT(modernize-avoid-c-arrays)
}

size_t LargestSize(std::span<const Piece> pieces) {
  return pieces.empty() ? 0 : std::ranges::max(pieces, {}, &Piece::size).size;
}

// A thread with less than a whole piece to do would take longer to start than to work.
int ThreadsFor(std::span<const Piece> pieces) {
  uint64_t total = 0;
  for (const Piece& piece : pieces) {
    total += piece.size;
  }
  return static_cast<int>(std::clamp<uint64_t>(total / kChunkSize, 1, ThreadCount()));
}

class Pipeline {
 public:
  Pipeline(std::span<const Piece> pieces, size_t window)
      : pieces_(pieces), buffer_size_(LargestSize(pieces)), produced_(window) {}

  // What each thread does.
  void Work(const PieceJob& produce, const PieceJob& consume) {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return stopped_ || begun_ < consumed_ + produced_.size(); });
      if (stopped_ || begun_ == pieces_.size()) {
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

  void RunUnlocked(std::unique_lock<std::mutex>& lock, const PieceJob& job, size_t position,
                   const Buffer& buffer) {
    lock.unlock();
    ThrowIfCancelled();
    job(position, {buffer.get(), pieces_[position].size});
    lock.lock();
  }

  std::span<const Piece> pieces_;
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

void AddPieces(size_t storage, uint64_t size, std::vector<Piece>& pieces) {
  for (size_t number = 0; number < PieceCount(size); ++number) {
    pieces.push_back({storage, number, PieceSize(size, number)});
  }
}

void ForEachPiece(std::span<const Piece> pieces, const PieceJob& job) {
  const size_t buffer_size = LargestSize(pieces);
  std::atomic<size_t> next = 0;
  ParallelFor(ThreadsFor(pieces), 1, [&](int64_t, int64_t) {
    const Buffer buffer = MakeBuffer(buffer_size);
    try {
      for (size_t position = next++; position < pieces.size(); position = next++) {
        ThrowIfCancelled();
        job(position, {buffer.get(), pieces[position].size});
      }
    } catch (...) {
      next = pieces.size();
      throw;
    }
  });
}

void ForEachPieceInOrder(std::span<const Piece> pieces, const PieceJob& produce,
                         const PieceJob& consume) {
  const int threads = ThreadsFor(pieces);
  Pipeline pipeline(pieces, kPiecesPerThread * threads);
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
