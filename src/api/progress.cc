#include "api/progress.h"

#include <memory>
#include <mutex>
#include <set>
#include <unordered_map>
#include <utility>

#include "archive/pieces.h"

namespace gconv {
namespace {

// A piece counts once, however often it is read.
class Tally {
 public:
  explicit Tally(Progress progress) : progress_(std::move(progress)) {}

  void Expect(const Storage& storage) { total_ += storage.size(); }

  void Count(const Storage& storage, size_t piece) {
    const std::scoped_lock lock(mutex_);
    if (seen_.emplace(storage.id(), piece).second) {
      done_ += archive::PieceSize(storage.size(), piece);
      progress_(static_cast<double>(done_) / static_cast<double>(total_));
    }
  }

 private:
  Progress progress_;
  std::mutex mutex_;
  std::set<std::pair<const void*, size_t>> seen_;
  uint64_t total_ = 0;
  uint64_t done_ = 0;
};

Storage Counted(const Storage& storage, const std::shared_ptr<Tally>& tally) {
  tally->Expect(storage);
  const auto read_whole = [storage, tally] {
    storage.bytes();
    for (size_t piece = 0; piece < archive::PieceCount(storage.size()); ++piece) {
      tally->Count(storage, piece);
    }
    return storage;
  };
  const auto read_piece = [storage, tally](size_t piece, std::span<std::byte> target) {
    storage.ReadPiece(piece, target);
    tally->Count(storage, piece);
  };
  return Storage::Lazy(storage.size(), read_whole, read_piece);
}

}  // namespace

void ReportReading(const Progress& progress, ir::State& state) {
  if (!progress) {
    return;
  }
  const auto tally = std::make_shared<Tally>(progress);
  std::unordered_map<const void*, Storage> counted;
  for (Storage& storage : state.storages) {
    if (!counted.contains(storage.id())) {
      counted.emplace(storage.id(), Counted(storage, tally));
    }
    storage = counted.at(storage.id());
  }
}

}  // namespace gconv
