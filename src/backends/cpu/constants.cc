#include "backends/cpu/constants.h"

#include <utility>

#include "base/dtype.h"
#include "base/trace.h"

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

const std::byte* Rearrangement::Use(size_t size, const std::function<void(std::byte*)>& fill) {
  if (std::exchange(used_, true) && copy_ == nullptr) {
    const TraceSpan span("compile", "rearrange a weight");
    std::shared_ptr<std::byte> copy = memory_.Take(size);
    fill(copy.get());
    copy_ = std::move(copy);
    source_.Evict(0, source_.size());
  }
  return copy_.get();
}

const std::byte* Constant::Aligned() {
  if (aligned_.id() == nullptr) {
    aligned_ = gconv::Aligned(source_);
    if (aligned_.id() != source_.id()) {
      source_.Evict(0, source_.size());
    }
  }
  return aligned_.bytes().data();
}

std::shared_ptr<Rearrangement> Constant::Rearranged(const std::string& key,
                                                    const plan::View& view) {
  std::shared_ptr<Rearrangement> known = rearranged_[key].lock();
  if (known == nullptr) {
    int64_t extent = 1;
    for (size_t axis = 0; axis < view.shape.size(); ++axis) {
      extent += (view.shape[axis] - 1) * view.strides[axis];
    }
    const int64_t width = ByteWidth(view.dtype);
    known = std::make_shared<Rearrangement>(source_.Slice(view.offset * width, extent * width),
                                            memory_);
    rearranged_[key] = known;
  }
  return known;
}

}  // namespace gconv::cpu
