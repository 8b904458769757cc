#include "schedule/memory.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "gconv/error.h"

namespace gconv::schedule {

class MemoryPool::Idle {
 public:
  Block Take(size_t size) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(entries_, size, &Entry::size);
    if (const auto seen = released_.find(size); seen != released_.end()) {
      seen->second = true;
    }
    if (found == entries_.end()) {
      std::erase_if(entries_, [&](const Entry& entry) {
        const auto seen = released_.find(entry.size);
        const bool gives_way = seen != released_.end() && !seen->second;
        bytes_ -= gives_way ? entry.size : 0;
        return gives_way;
      });
      return nullptr;
    }
    Block block = std::move(found->block);
    bytes_ -= size;
    entries_.erase(found);
    return block;
  }

  void Keep(Block block, size_t size) {
    constexpr size_t kMaxBlocks = 256;
    constexpr size_t kMaxBytes = size_t{256} << 20;
    constexpr size_t kLarge = size_t{512} << 10;
    const std::scoped_lock lock(mutex_);
    if (released_.size() > kMaxBlocks) {
      released_.clear();
    }
    if (size >= kLarge) {
      released_.try_emplace(size, false);
    }
    entries_.push_back({std::move(block), size});
    bytes_ += size;
    while (entries_.size() > kMaxBlocks || (bytes_ > kMaxBytes && entries_.size() > 1)) {
      bytes_ -= entries_.front().size;
      entries_.erase(entries_.begin());
    }
  }

  void Clear() {
    const std::scoped_lock lock(mutex_);
    entries_.clear();
    bytes_ = 0;
  }

 private:
  struct Entry {
    Block block;
    size_t size;
  };

  std::mutex mutex_;
  std::vector<Entry> entries_;  // The oldest first.
  size_t bytes_ = 0;
  // The sizes of the large blocks that were released, and whether each was asked for since.
  std::map<size_t, bool> released_;
};

MemoryPool::MemoryPool(Allocator allocate)
    : allocate_(std::move(allocate)), idle_(std::make_shared<Idle>()) {}

Block MemoryPool::Take(size_t size) {
  Block block = idle_->Take(size);
  if (block == nullptr) {
    block = TakeFresh(size);
  }
  void* address = block.get();
  return {address, [pool = std::weak_ptr(idle_), block = std::move(block), size](void*) mutable {
            if (const std::shared_ptr<Idle> idle = pool.lock()) {
              idle->Keep(std::move(block), size);
            }
          }};
}

Block MemoryPool::TakeFresh(size_t size) {
  try {
    return allocate_(size);
  } catch (const Error&) {
    idle_->Clear();
    return allocate_(size);
  }
}

void* Scratch::Reserve(size_t size) {
  if (size > size_) {
    // The old block is freed first, since there may not be room for both.
    block_.reset();
    size_ = 0;
    block_ = pool_.TakeFresh(size);
    size_ = size;
  }
  return block_.get();
}

}  // namespace gconv::schedule
