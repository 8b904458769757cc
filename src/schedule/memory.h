#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/storage.h"

// Device memory management that all backends share.

namespace gconv::schedule {

// A block of device memory, which is freed with its last owner.
using Block = std::shared_ptr<void>;
using Allocator = std::function<Block(size_t size)>;

// A caching allocator. It keeps released blocks for the next request of the same size, so that
// repeated calls allocate nothing. A large block of a size that has not come up again, such as a
// prompt's logits, gives way to any request that finds none. If the allocator throws, the pool
// frees its blocks and retries.
class MemoryPool {
 public:
  explicit MemoryPool(Allocator allocate);

  // The block may be released on any thread, and may outlive the pool.
  Block Take(size_t size);

  // Returns a block that is freed on release, instead of being kept.
  Block TakeFresh(size_t size);

 private:
  class Idle;

  Allocator allocate_;
  std::shared_ptr<Idle> idle_;
};

// Memory that holds nothing between runs, and so serves all of a backend's executables.
class Scratch {
 public:
  explicit Scratch(MemoryPool& pool) : pool_(pool) {}

  // Grows to at least `size` bytes, and may move in doing so.
  void* Reserve(size_t size);

 private:
  MemoryPool& pool_;
  Block block_;
  size_t size_ = 0;
};

// Holds the backend's copy of each constant, which is shared for as long as any executable uses it.
template <typename T>
class ConstantCache {
 public:
  // Returns a copy for each constant, and calls `make` for those that have no live copy.
  template <typename Make>
  std::vector<std::shared_ptr<T>> Share(std::span<const Storage> constants, const Make& make) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    std::vector<std::shared_ptr<T>> copies;
    for (const Storage& constant : constants) {
      std::shared_ptr<Entry> entry = entries_[constant.id()].lock();
      if (entry == nullptr) {
        entry = std::make_shared<Entry>(Entry{constant, make(constant)});
        entries_[constant.id()] = entry;
      }
      copies.emplace_back(entry, &entry->copy);
    }
    return copies;
  }

 private:
  struct Entry {
    Storage source;  // Keeps its id from being used again.
    T copy;
  };

  std::unordered_map<const void*, std::weak_ptr<Entry>> entries_;
};

}  // namespace gconv::schedule
