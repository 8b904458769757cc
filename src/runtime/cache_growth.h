#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/carry.h"
#include "runtime/padding.h"

namespace gconv::runtime {

// Guesses, from one call to the next, how a function's KV caches grow and which inputs grow with
// them. A wrong guess costs only time, since a padded plan is made only where it is right.
class CacheGrowth {
 public:
  CacheGrowth(const ir::Function& function, const Carry& carry)
      : function_(function), carry_(carry) {}

  // The length that all the caches have, if they have one.
  std::optional<int64_t> Length(const State& state) const;

  // Takes the inputs of a call, of which it ignores the carried ones.
  std::optional<Padding> ChoosePadding(const Slots& inputs, const State& state) const;

  // Notes a call that succeeded, and by how much it lengthened the caches.
  void Observe(const Slots& inputs, int64_t growth);

 private:
  bool IsGiven(const Slots& inputs, size_t position) const;
  bool IsAsBefore(const Slots& inputs, size_t position) const;
  std::optional<size_t> AxisOfSize(const Slots& inputs, size_t position, int64_t size) const;

  const ir::Function& function_;
  const Carry& carry_;
  std::vector<Shape> last_shapes_;
  int64_t last_growth_ = 0;
};

// Returns the array with zeros after it along an axis, up to `size`.
Array PaddedWithZeros(const Array& array, size_t axis, int64_t size);

}  // namespace gconv::runtime
