#include "backends/cpu/constants.h"

#include <algorithm>
#include <utility>

#include "base/dtype.h"
#include "base/profiler.h"

namespace gconv::cpu {

std::shared_ptr<std::byte> WeightMemory::Take(size_t size) {
  // What a block leaves untouched costs only addresses.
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

Rearrangement::Rearrangement(Storage weight, size_t offset, size_t length, Recipe recipe,
                             WeightMemory& memory)
    : weight_(std::move(weight)),
      offset_(offset),
      length_(length),
      recipe_(std::move(recipe)),
      memory_(memory) {}

const std::byte* Rearrangement::Use() {
  Prepare();
  used_ = true;
  return copy_.get();
}

void Rearrangement::Prepare() {
  if (used_ && copy_ == nullptr) {
    const ProfileSpan span("compile", "rearrange a weight");
    const std::byte* original = Original();
    std::shared_ptr<std::byte> copy = memory_.Take(recipe_.size);
    recipe_.fill(original, copy.get());
    copy_ = std::move(copy);
  }
}

const std::byte* Rearrangement::Original() {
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

std::shared_ptr<Rearrangement> Constant::Rearranged(const std::string& key,
                                                    const schedule::View& view,
                                                    Rearrangement::Recipe recipe) {
  std::shared_ptr<Rearrangement> known = rearranged_[key].lock();
  if (known == nullptr) {
    int64_t extent = 1;
    for (size_t axis = 0; axis < view.shape.size(); ++axis) {
      extent += (view.shape[axis] - 1) * view.strides[axis];
    }
    const int64_t width = ByteWidth(view.dtype);
    known = std::make_shared<Rearrangement>(source_, view.offset * width, extent * width,
                                            std::move(recipe), memory_);
    rearranged_[key] = known;
  }
  return known;
}

void Constant::PrepareRearrangements() {
  for (const auto& [key, known] : rearranged_) {
    if (const std::shared_ptr<Rearrangement> rearrangement = known.lock()) {
      rearrangement->Prepare();
    }
  }
}

}  // namespace gconv::cpu
