#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>

namespace gconv::cuda {

// Cuts [0, count) into bands of one size, so that one plan serves them all. The last may overlap
// the one before it.
class Bands {
 public:
  // A band has at least one item, and is not much larger than `most`.
  Bands(int64_t count, int64_t most) : count_(count) {
    const int64_t bands = (count - 1) / std::max<int64_t>(most, 1) + 1;
    const int64_t multiple = most >= kMultiple ? kMultiple : 1;
    size_ = std::min(count, ((count - 1) / bands / multiple + 1) * multiple);
  }

  int64_t size() const { return size_; }

  // Every band starts at a multiple of this.
  int64_t grain() const { return size_ == count_ ? 0 : std::gcd(size_, count_); }

  template <typename Visit>
  void ForEachStart(const Visit& visit) const {
    for (int64_t start = 0; start < count_; start += size_) {
      visit(std::min(start, count_ - size_));
    }
  }

 private:
  static constexpr int64_t kMultiple = 64;

  int64_t count_;
  int64_t size_;
};

}  // namespace gconv::cuda
