#include "reports/progress.h"

#include <memory>
#include <mutex>
#include <set>
#include <unordered_map>
#include <utility>

#include "archive/chunks.h"

namespace gconv::reports {
namespace {

// A chunk counts once, however often it is read.
class ByteCounter {
 public:
  explicit ByteCounter(Progress progress) : progress_(std::move(progress)) {}

  void Expect(const Storage& storage) { total_ += storage.size(); }

  // Counts the chunks that a range touches.
  void Count(const Storage& storage, size_t offset, size_t length) {
    const std::scoped_lock lock(mutex_);
    for (size_t chunk = offset / kChunkSize; chunk < archive::ChunkCount(offset + length);
         ++chunk) {
      if (seen_.emplace(storage.id(), chunk).second) {
        done_ += archive::ChunkSize(storage.size(), chunk);
        progress_(static_cast<double>(done_) / static_cast<double>(total_));
      }
    }
  }

 private:
  Progress progress_;
  std::mutex mutex_;
  std::set<std::pair<const void*, size_t>> seen_;
  uint64_t total_ = 0;
  uint64_t done_ = 0;
};

Storage Counted(const Storage& storage, const std::shared_ptr<ByteCounter>& counter) {
  counter->Expect(storage);
  const auto read_whole = [storage, counter] {
    storage.bytes();
    counter->Count(storage, 0, storage.size());
    return storage;
  };
  const auto read = [storage, counter](size_t offset, std::span<std::byte> target) {
    storage.Read(offset, target);
    counter->Count(storage, offset, target.size());
  };
  return Storage::Lazy(storage.size(), read_whole, read);
}

}  // namespace

void ReportReading(const Progress& progress, ir::State& state) {
  if (!progress) {
    return;
  }
  const auto counter = std::make_shared<ByteCounter>(progress);
  std::unordered_map<const void*, Storage> counted;
  for (Storage& storage : state.storages) {
    if (!counted.contains(storage.id())) {
      counted.emplace(storage.id(), Counted(storage, counter));
    }
    storage = counted.at(storage.id());
  }
}

}  // namespace gconv::reports
