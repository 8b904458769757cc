#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/storage.h"
#include "plan/schedule.h"

namespace gconv::cpu {

// Cuts copies of weights from large blocks, so that they share huge pages and waste none.
class WeightMemory {
 public:
  std::shared_ptr<std::byte> Take(size_t size);

 private:
  std::shared_ptr<std::byte> block_;
  size_t used_ = 0;
};

// A copy of part of a weight, in the order that a kernel prefers. Making it takes as long as a run,
// so that waits for its second use: a process that wants one result never pays for it.
class Rearrangement {
 public:
  Rearrangement(Storage source, WeightMemory& memory)
      : source_(std::move(source)), memory_(memory) {}

  // Has even the first use make the copy.
  void Hasten() { used_ = true; }

  // Null the first time. The second has `fill` write `size` bytes, and lets go of the source's
  // pages.
  const std::byte* Use(size_t size, const std::function<void(std::byte*)>& fill);

 private:
  Storage source_;
  WeightMemory& memory_;
  bool used_ = false;
  std::shared_ptr<std::byte> copy_;
};

// A weight, where it lies, and the copies of it that steps of any plan share.
class Constant {
 public:
  Constant(Storage source, WeightMemory& memory) : source_(std::move(source)), memory_(memory) {}

  const std::byte* unaligned() const { return source_.bytes().data(); }

  // Copies the weight if it has to.
  const std::byte* Aligned();

  // Says that a step reads only a little of this. The second time, when the process is evidently
  // staying, it gives back the pages that checking brought in.
  void NoteSparseUse() {
    if (++sparse_uses_ == 2) {
      source_.Evict(0, source_.size());
    }
  }

  // The rearrangement known as `key` of a view of this, whose strides are not negative.
  std::shared_ptr<Rearrangement> Rearranged(const std::string& key, const plan::View& view);

 private:
  Storage source_;
  WeightMemory& memory_;
  Storage aligned_;
  int64_t sparse_uses_ = 0;
  std::map<std::string, std::weak_ptr<Rearrangement>> rearranged_;
};

}  // namespace gconv::cpu
