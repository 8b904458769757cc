#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/storage.h"

// Ways of holding a device's memory that every backend needs.

namespace gconv::plan {

// Memory that returns to its device with its last owner, and the function that gets some.
using Block = std::shared_ptr<void>;
using Allocator = std::function<Block(size_t size)>;

// Keeps released blocks for the next request of their size, so that a steady call gets no fresh
// memory. If the allocator throws, the pool empties itself and tries once more.
class Pool {
 public:
  explicit Pool(Allocator allocate);

  // The block may be released on any thread, and may outlive the pool.
  Block Take(size_t size);

  // A block that bypasses the pool on release.
  Block TakeFresh(size_t size);

 private:
  class Idle;

  Allocator allocate_;
  std::shared_ptr<Idle> idle_;
};

// Memory that holds nothing between runs, and so serves all of a backend's executables.
class Scratch {
 public:
  explicit Scratch(Pool& pool) : pool_(pool) {}

  // Grows to at least `size` bytes, and may move in doing so.
  void* Reserve(size_t size);

 private:
  Pool& pool_;
  Block block_;
  size_t size_ = 0;
};

// A backend's form of each constant, shared for as long as any executable holds it.
template <typename T>
class ConstantCache {
 public:
  // Calls `make` for each constant that nothing holds the form of.
  template <typename Make>
  std::vector<std::shared_ptr<T>> Share(std::span<const Storage> constants, const Make& make) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    std::vector<std::shared_ptr<T>> forms;
    for (const Storage& constant : constants) {
      std::shared_ptr<Entry> entry = entries_[constant.id()].lock();
      if (entry == nullptr) {
        entry = std::make_shared<Entry>(Entry{constant, make(constant)});
        entries_[constant.id()] = entry;
      }
      forms.emplace_back(entry, &entry->form);
    }
    return forms;
  }

 private:
  struct Entry {
    Storage source;  // Keeps its id from being used again.
    T form;
  };

  std::unordered_map<const void*, std::weak_ptr<Entry>> entries_;
};

}  // namespace gconv::plan
