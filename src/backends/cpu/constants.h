#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "base/storage.h"
#include "schedule/schedule.h"

namespace gconv::cpu {

// The memory that a backend reads and copies weights into.
class WeightMemory {
 public:
  // Allocates from large blocks, so that copies share huge pages and waste none.
  std::shared_ptr<std::byte> Take(size_t size);

  // Returns memory that is valid until the next call of either function. Reusing it for each weight
  // is far quicker than touching fresh pages.
  std::span<std::byte> Scratch(size_t size);
  void FreeScratch();

 private:
  std::shared_ptr<std::byte> block_;
  size_t used_ = 0;
  std::shared_ptr<std::byte> scratch_;
  size_t scratch_size_ = 0;
};

// A copy of part of a weight, packed in the order that a kernel prefers. Packing takes as long as a
// run, so it waits for the second use: a process that wants only one result never pays for it.
class PackedWeight {
 public:
  // `fill` writes `size` bytes. It may outlive the task that supplied it.
  struct Recipe {
    int64_t size;
    std::function<void(const std::byte* original, std::byte* copy)> fill;
    // Set if packing only moves the words of 4 bytes about. Given the offset of one in the
    // original, it returns that in the copy.
    std::function<int64_t(int64_t offset)> locate;
  };

  PackedWeight(Storage weight, size_t offset, size_t length, Recipe recipe, WeightMemory& memory);

  // Makes the first use pack the weight, instead of the second.
  void PackNow() { used_ = true; }

  // Returns the packed copy, or null on the first use.
  const std::byte* Use();

  // Packs the weight ahead of time, if the next use would.
  void PackIfReused();

  // Returns the part as it is stored, at any alignment. Unless the weight is in memory, each call
  // reads it into the scratch memory.
  const std::byte* Unpacked();

  // Whether the copy holds each word of the whole weight as it is, and if so, where.
  bool HoldsAllWords() const { return recipe_.locate && length_ == weight_.size(); }
  int64_t Locate(int64_t offset) const { return recipe_.locate(offset); }
  const std::byte* copy() const { return copy_.get(); }

 private:
  Storage weight_;
  size_t offset_;
  size_t length_;
  Recipe recipe_;
  WeightMemory& memory_;
  bool used_ = false;
  std::shared_ptr<std::byte> copy_;
};

// A weight, and its packed copies, which the steps of all plans share.
class Constant {
 public:
  Constant(Storage source, WeightMemory& memory) : source_(std::move(source)), memory_(memory) {}

  // Both bring the weight into memory, where it stays.
  const std::byte* Unaligned() const { return source_.bytes().data(); }
  const std::byte* Aligned();

  // Finds or creates the packed copy named `key` of a view, whose strides must not be negative.
  std::shared_ptr<PackedWeight> Packed(const std::string& key, const schedule::View& view,
                                       PackedWeight::Recipe recipe);

  void PackReusedViews();

  // Returns a copy from which the weight can be read back, or null.
  std::shared_ptr<PackedWeight> FindWholeCopy() const;

  // Counts one more embedding lookup, and returns the total.
  int64_t CountLookup() { return ++lookups_; }

  const Storage& source() const { return source_; }
  size_t size() const { return source_.size(); }

 private:
  Storage source_;
  WeightMemory& memory_;
  Storage aligned_;
  int64_t lookups_ = 0;
  std::map<std::string, std::weak_ptr<PackedWeight>> packed_;
};

}  // namespace gconv::cpu
