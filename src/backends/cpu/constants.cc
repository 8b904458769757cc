#include "backends/cpu/constants.h"

#include <algorithm>
#include <utility>

#include "base/dtype.h"
#include "base/profiler.h"

namespace gconv::cpu {

std::shared_ptr<std::byte> WeightMemory::Take(size_t size) {
  // The untouched part of a block costs only address space.
  constexpr size_t kBlockSize = size_t{64} << 20;
  constexpr size_t kAlignment = 64;
  if (size > kBlockSize / 4) {
    return Allocate(size);
  }
  if (block_ == nullptr || used_ + size > kBlockSize) {
    block_ = Allocate(kBlockSize);
    used_ = 0;
  }
  const size_t padded = (size + kAlignment - 1) / kAlignment * kAlignment;
  return {block_, block_.get() + std::exchange(used_, used_ + padded)};
}

std::span<std::byte> WeightMemory::Scratch(size_t size) {
  // As with a block, only the part that is used costs memory.
  constexpr size_t kSmallest = size_t{16} << 20;
  if (scratch_size_ < size) {
    FreeScratch();
    scratch_ = Allocate(std::max(size, kSmallest));
    scratch_size_ = std::max(size, kSmallest);
  }
  return {scratch_.get(), size};
}

void WeightMemory::FreeScratch() {
  scratch_ = nullptr;
  scratch_size_ = 0;
}

PackedWeight::PackedWeight(Storage weight, size_t offset, size_t length, Recipe recipe,
                           WeightMemory& memory)
    : weight_(std::move(weight)),
      offset_(offset),
      length_(length),
      recipe_(std::move(recipe)),
      memory_(memory) {}

const std::byte* PackedWeight::Use() {
  PackIfReused();
  used_ = true;
  return copy_.get();
}

void PackedWeight::PackIfReused() {
  if (used_ && copy_ == nullptr) {
    const ProfileSpan span("compile", "pack a weight");
    const std::byte* original = Unpacked();
    std::shared_ptr<std::byte> copy = memory_.Take(recipe_.size);
    recipe_.fill(original, copy.get());
    copy_ = std::move(copy);
  }
}

const std::byte* PackedWeight::Unpacked() {
  if (!weight_.on_demand()) {
    return weight_.bytes().data() + offset_;
  }
  const std::span<std::byte> scratch = memory_.Scratch(length_);
  weight_.Read(offset_, scratch);
  return scratch.data();
}

const std::byte* Constant::Aligned() {
  if (aligned_.id() == nullptr) {
    aligned_ = gconv::Aligned(source_);
  }
  return aligned_.bytes().data();
}

std::shared_ptr<PackedWeight> Constant::Packed(const std::string& key, const schedule::View& view,
                                               PackedWeight::Recipe recipe) {
  std::shared_ptr<PackedWeight> known = packed_[key].lock();
  if (known == nullptr) {
    int64_t extent = 1;
    for (size_t axis = 0; axis < view.shape.size(); ++axis) {
      extent += (view.shape[axis] - 1) * view.strides[axis];
    }
    const int64_t width = ByteWidth(view.dtype);
    known = std::make_shared<PackedWeight>(source_, view.offset * width, extent * width,
                                           std::move(recipe), memory_);
    packed_[key] = known;
  }
  return known;
}

std::shared_ptr<PackedWeight> Constant::FindWholeCopy() const {
  for (const auto& [key, known] : packed_) {
    if (std::shared_ptr<PackedWeight> packed = known.lock(); packed && packed->HoldsAllWords()) {
      return packed;
    }
  }
  return nullptr;
}

void Constant::PackReusedViews() {
  for (const auto& [key, known] : packed_) {
    if (const std::shared_ptr<PackedWeight> packed = known.lock()) {
      packed->PackIfReused();
    }
  }
}

}  // namespace gconv::cpu
