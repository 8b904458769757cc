#include <algorithm>
#include <deque>
#include <mutex>
#include <vector>

#include "backends/cuda/cuda_backend.h"
#include "backends/cuda/driver/device.h"
#include "backends/cuda/driver/event.h"
#include "backends/cuda/driver/memory.h"
#include "base/parallel.h"
#include "base/profiler.h"

namespace gconv::cuda {
namespace {

// More threads would only wait for the bus.
constexpr int kMaxReaders = 16;
// One buffer is filled while the other is being copied.
constexpr size_t kBuffersPerThread = 2;

struct Chunk {
  const Transfer* transfer;
  size_t offset;
  size_t size;
};

std::vector<Chunk> SplitIntoChunks(std::span<const Transfer> transfers) {
  std::vector<Chunk> chunks;
  for (const Transfer& transfer : transfers) {
    const size_t size = transfer.source.size();
    for (size_t offset = 0; offset < size; offset += kChunkSize) {
      chunks.push_back({&transfer, offset, std::min(kChunkSize, size - offset)});
    }
  }
  return chunks;
}

// Pinned buffers that are used in turn. It needs the device's scope as long as it lives.
class Ring {
 public:
  Ring(const Device& device, size_t count) : device_(device), buffers_(count) {
    if (Driver().allocate_pinned.Unchecked(&pinned_, count * kChunkSize, 0) != CUDA_SUCCESS) {
      pinned_ = nullptr;
      pageable_ = Allocate(count * kChunkSize);
    }
  }
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;

  ~Ring() {
    // After an error, copies may still be reading the buffers.
    Driver().synchronize.Unchecked(device_.stream());
    if (pinned_ != nullptr) {
      Driver().free_pinned.Unchecked(pinned_);
    }
  }

  // Any thread may call it.
  void Send(size_t turn, const Chunk& chunk) {
    const Device::Scope scope(device_);
    const size_t place = turn % buffers_.size();
    std::byte* first = pinned_ != nullptr ? static_cast<std::byte*>(pinned_) : pageable_.get();
    const std::span bytes(first + place * kChunkSize, chunk.size);
    auto& [mutex, sent] = buffers_[place];

    const std::scoped_lock lock(mutex);
    sent.Synchronize();
    chunk.transfer->source.ReadChunk(chunk.offset / kChunkSize, bytes);
    Driver().copy_to_device(AddressOf(chunk.transfer->target) + chunk.offset, bytes.data(),
                            bytes.size(), device_.stream());
    sent.Record(device_.stream());
  }

 private:
  struct Buffer {
    std::mutex mutex;
    Event sent;
  };

  const Device& device_;
  std::deque<Buffer> buffers_;
  void* pinned_ = nullptr;
  std::shared_ptr<std::byte> pageable_;  // Where pinned memory is refused.
};

}  // namespace

void Upload(int device_number, std::span<const Transfer> transfers) {
  const ProfileSpan span("upload", "weights");
  // It has a stream of its own, and so disturbs no other work.
  const Device device(device_number);
  const Device::Scope scope(device);
  size_t total = 0;
  for (const Transfer& transfer : transfers) {
    total += transfer.source.size();
  }
  const std::vector<Chunk> chunks = SplitIntoChunks(transfers);
  if (total < kChunkSize) {
    // Pinning memory would take longer than the copies.
    for (const Chunk& chunk : chunks) {
      device.Write(AddressOf(chunk.transfer->target), chunk.transfer->source.bytes());
    }
    return;
  }
  const ThreadLimit limit(std::min(ThreadCount(), kMaxReaders));
  Ring ring(device, std::min(kBuffersPerThread * ThreadCount(), chunks.size()));
  ParallelJobs(std::ssize(chunks), [&](int64_t turn) { ring.Send(turn, chunks[turn]); });
  device.Synchronize();
}

}  // namespace gconv::cuda
