#include "base/storage.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <stdexcept>
#include <utility>

#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"

namespace gconv {

std::shared_ptr<std::byte> Allocate(size_t size) {
  // Touching fresh memory 4 KiB at a time would be much of a model's start-up.
  constexpr size_t kHugePage = size_t{2} << 20;
  const bool large = size >= kHugePage / 2;
  const size_t alignment = large ? kHugePage : 64;
  const size_t rounded = (size / alignment + 1) * alignment;
  void* memory = rounded > size ? std::aligned_alloc(alignment, rounded) : nullptr;
  if (memory == nullptr) {
    Fail(ErrorCode::kDevice, "out of memory: could not allocate {} bytes", size);
  }
  if (large) {
    madvise(memory, rounded, MADV_HUGEPAGE);
  }
  return {static_cast<std::byte*>(memory), std::free};
}

struct Storage::State {
  size_t size = 0;
  Bytes bytes;
  std::shared_ptr<const void> owner;
  bool mapped = false;
  std::mutex mutex;
  std::function<Storage()> produce;  // Empty once `bytes` is set, as is `read_piece`.
  PieceReader read_piece;
};

Storage::Storage(Bytes bytes, std::shared_ptr<const void> owner)
    : state_(std::make_shared<State>()) {
  state_->size = bytes.size();
  state_->bytes = bytes;
  state_->owner = std::move(owner);
}

Storage Storage::Mapped(Bytes bytes, std::shared_ptr<const void> owner) {
  Storage storage(bytes, std::move(owner));
  storage.state_->mapped = true;
  return storage;
}

Storage Storage::Copy(Bytes bytes) {
  return Build(bytes.size(), [&](std::span<std::byte> copy) {
    std::copy_n(bytes.data(), bytes.size(), copy.data());
  });
}

Storage Storage::Build(size_t size, const std::function<void(std::span<std::byte>)>& fill) {
  const std::shared_ptr<std::byte> memory = Allocate(size);
  fill({memory.get(), size});
  return Storage({memory.get(), size}, memory);
}

Storage Storage::Lazy(size_t size, std::function<Storage()> produce, PieceReader read_piece) {
  Storage storage({}, nullptr);
  storage.state_->size = size;
  storage.state_->produce = std::move(produce);
  storage.state_->read_piece = std::move(read_piece);
  return storage;
}

size_t Storage::size() const {
  return state_ ? state_->size : 0;
}

Bytes Storage::bytes() const {
  if (!state_) {
    return {};
  }
  const std::scoped_lock lock(state_->mutex);
  if (state_->produce) {
    const Storage produced = state_->produce();
    if (produced.size() != state_->size) {
      throw std::logic_error("a lazy storage was produced at the wrong size");
    }
    state_->bytes = produced.bytes();
    state_->owner = produced.state_;
    state_->mapped = produced.state_ && produced.state_->mapped;
    state_->produce = nullptr;
    state_->read_piece = nullptr;
  }
  return state_->bytes;
}

void Storage::ReadPiece(size_t piece, std::span<std::byte> target) const {
  PieceReader read;
  if (state_) {
    const std::scoped_lock lock(state_->mutex);
    read = state_->read_piece;
  }
  if (read) {
    read(piece, target);
  } else {
    // libstdc++ 12's ranges::copy would go a byte at a time, since the source is const.
    std::copy_n(bytes().data() + piece * kPieceSize, target.size(), target.data());
  }
}

Storage Storage::Slice(size_t offset, size_t length) const {
  if (offset > size() || length > size() - offset) {
    throw std::logic_error("a slice reaches outside its storage");
  }
  Storage slice(bytes().subspan(offset, length), state_);
  slice.state_->mapped = state_ && state_->mapped;
  return slice;
}

void Storage::Evict(size_t offset, size_t length) const {
  const Storage range = Slice(offset, length);
  static const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  auto* first = const_cast<std::byte*>(range.bytes().data());
  const size_t skipped = -reinterpret_cast<uintptr_t>(first) % page;
  if (range.state_->mapped && length >= skipped + page) {
    madvise(first + skipped, (length - skipped) / page * page, MADV_DONTNEED);
  }
}

Storage Aligned(const Storage& storage) {
  const Bytes bytes = storage.bytes();
  const bool aligned = reinterpret_cast<uintptr_t>(bytes.data()) % alignof(int64_t) == 0;
  return aligned ? storage : Storage::Copy(bytes);
}

}  // namespace gconv
