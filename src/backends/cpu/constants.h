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
  // Cuts copies from large blocks, so that they share huge pages and waste none.
  std::shared_ptr<std::byte> Take(size_t size);

  // Memory that lasts until the next call of either function. Weights take turns in it, which is
  // far quicker than touching fresh memory for each.
  std::span<std::byte> Scratch(size_t size);
  void FreeScratch();

 private:
  std::shared_ptr<std::byte> block_;
  size_t used_ = 0;
  std::shared_ptr<std::byte> scratch_;
  size_t scratch_size_ = 0;
};

// A copy of part of a weight, in the order that a kernel prefers. Making it takes as long as a run,
// so that waits for its second use: a process that wants one result never pays for it.
class Rearrangement {
 public:
  // `fill` writes `size` bytes. It may outlive the task that gave it.
  struct Recipe {
    int64_t size;
    std::function<void(const std::byte* original, std::byte* copy)> fill;
  };

  Rearrangement(Storage weight, size_t offset, size_t length, Recipe recipe, WeightMemory& memory);

  // Has even the first use make the copy.
  void Hasten() { used_ = true; }

  // The copy, or null the first time.
  const std::byte* Use();

  // Makes the copy now, if the next use would.
  void Prepare();

  // The part as it is stored, at any alignment. Unless the weight is in memory, each call reads it
  // into the scratch memory.
  const std::byte* Original();

 private:
  Storage weight_;
  size_t offset_;
  size_t length_;
  Recipe recipe_;
  WeightMemory& memory_;
  bool used_ = false;
  std::shared_ptr<std::byte> copy_;
};

// A weight, and the copies of it that steps of any plan share.
class Constant {
 public:
  Constant(Storage source, WeightMemory& memory) : source_(std::move(source)), memory_(memory) {}

  // Both bring the weight into memory, where it stays.
  const std::byte* Unaligned() const { return source_.bytes().data(); }
  const std::byte* Aligned();

  // The rearrangement known as `key` of a view of this, whose strides are not negative.
  std::shared_ptr<Rearrangement> Rearranged(const std::string& key, const schedule::View& view,
                                            Rearrangement::Recipe recipe);

  void PrepareRearrangements();

  // Returns how many there have been.
  int64_t NoteLookup() { return ++lookups_; }

  const Storage& source() const { return source_; }
  size_t size() const { return source_.size(); }

 private:
  Storage source_;
  WeightMemory& memory_;
  Storage aligned_;
  int64_t lookups_ = 0;
  std::map<std::string, std::weak_ptr<Rearrangement>> rearranged_;
};

}  // namespace gconv::cpu
