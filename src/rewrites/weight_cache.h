#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/array.h"

namespace gconv::rewrites {

// Weights that are made from other weights. Each is computed when its bytes are first asked for.
// While a lease on it lives, the same request gives the same Storage, so plans for different shapes
// share it on the host and on the device.
class WeightCache {
 public:
  using Lease = std::shared_ptr<const Array>;

  Lease Concatenated(const std::vector<Array>& parts, size_t axis);

  // An f32 weight, with each slice along its first axis multiplied by one of the factors.
  Lease Scaled(const Array& weight, const std::vector<double>& factors);

  // The weight that `recipe` makes of `sources`. `make` is called now, unless it has a lease.
  Lease Shared(std::string recipe, const std::vector<Array>& sources,
               const std::function<Array()>& make);

 private:
  Lease Find(std::string recipe, const std::vector<Array>& sources, const Shape& shape,
             std::function<Storage()> compute);

  std::unordered_map<std::string, std::weak_ptr<const Array>> weights_;
  size_t sweep_at_ = 0;  // The size at which expired entries are next dropped.
};

}  // namespace gconv::rewrites
