#include "base/storage.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <stdexcept>
#include <utility>

#include <sys/mman.h>

#include "base/error.h"

namespace gconv {
namespace {

void CheckRange(size_t offset, size_t length, size_t size) {
  if (offset > size || length > size - offset) {
    throw std::logic_error("a range reaches outside its storage");
  }
}

}  // namespace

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
  std::mutex mutex;
  std::function<Storage()> produce;  // Empty once `bytes` is set, as is `read`.
  RangeReader read;
};

Storage::Storage(Bytes bytes, std::shared_ptr<const void> owner)
    : state_(std::make_shared<State>()) {
  state_->size = bytes.size();
  state_->bytes = bytes;
  state_->owner = std::move(owner);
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

Storage Storage::Lazy(size_t size, std::function<Storage()> produce, RangeReader read) {
  Storage storage({}, nullptr);
  storage.state_->size = size;
  storage.state_->produce = std::move(produce);
  storage.state_->read = std::move(read);
  return storage;
}

Storage Storage::OnDemand(size_t size, const RangeReader& read) {
  const auto produce = [size, read] {
    return Build(size, [&](std::span<std::byte> target) { read(0, target); });
  };
  return Lazy(size, produce, read);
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
    state_->produce = nullptr;
    state_->read = nullptr;
  }
  return state_->bytes;
}

bool Storage::on_demand() const {
  if (!state_) {
    return false;
  }
  const std::scoped_lock lock(state_->mutex);
  return state_->read != nullptr;
}

void Storage::Read(size_t offset, std::span<std::byte> target) const {
  CheckRange(offset, target.size(), size());
  RangeReader read;
  if (state_) {
    const std::scoped_lock lock(state_->mutex);
    read = state_->read;
  }
  if (read) {
    read(offset, target);
  } else {
    // libstdc++ 12's ranges::copy would go a byte at a time, since the source is const.
    std::copy_n(bytes().data() + offset, target.size(), target.data());
  }
}

void Storage::ReadChunk(size_t chunk, std::span<std::byte> target) const {
  Read(chunk * kChunkSize, target);
}

Storage Storage::Slice(size_t offset, size_t length) const {
  CheckRange(offset, length, size());
  if (!on_demand()) {
    return Storage(bytes().subspan(offset, length), state_);
  }
  return OnDemand(length, [whole = *this, offset](size_t start, std::span<std::byte> target) {
    whole.Read(offset + start, target);
  });
}

Storage Aligned(const Storage& storage) {
  const Bytes bytes = storage.bytes();
  const bool aligned = reinterpret_cast<uintptr_t>(bytes.data()) % alignof(int64_t) == 0;
  return aligned ? storage : Storage::Copy(bytes);
}

Storage Prefix(const Storage& storage, size_t length) {
  return storage.Slice(0, std::min(length, storage.size()));
}

Storage Loaded(const Storage& storage) {
  Storage loaded = storage.Slice(0, storage.size());
  loaded.bytes();
  return loaded;
}

Storage CheckedBy(const Storage& storage, std::function<void()> check) {
  const Storage passed = Storage::Lazy(0, [run = std::move(check)] {
    run();
    return Storage();
  });
  const auto produce = [storage, passed] {
    passed.bytes();
    return storage;
  };
  const auto read = [storage, passed](size_t offset, std::span<std::byte> target) {
    passed.bytes();
    storage.Read(offset, target);
  };
  return Storage::Lazy(storage.size(), produce, storage.on_demand() ? read : RangeReader());
}

}  // namespace gconv
