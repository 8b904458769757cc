#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/array.h"

namespace gconv::rewrites {

// Weights that are derived from other weights. Each is computed when its bytes are first read.
// While a lease on it lives, the same request returns the same Storage, so plans for different
// shapes share it on the host and on the device.
class WeightCache {
 public:
  using Lease = std::shared_ptr<const Array>;

  Lease Concatenated(const std::vector<Array>& parts, size_t axis);

  // An f32 weight, with each slice along its first axis multiplied by one of the factors.
  Lease Scaled(const Array& weight, const std::vector<double>& factors);

  // Returns the weight that is identified by `recipe` and `sources`. If no lease on it is alive,
  // `make` is called at once.
  Lease FindOrInsert(std::string recipe, const std::vector<Array>& sources,
                     const std::function<Array()>& make);

 private:
  Lease FindOrInsertLazy(std::string recipe, const std::vector<Array>& sources, const Shape& shape,
                         std::function<Storage()> compute);

  std::unordered_map<std::string, std::weak_ptr<const Array>> weights_;
  size_t sweep_at_ = 0;  // The size at which expired entries are next dropped.
};

}  // namespace gconv::rewrites
