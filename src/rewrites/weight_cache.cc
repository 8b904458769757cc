#include "rewrites/weight_cache.h"

#include <algorithm>
#include <utility>

#include "base/elements.h"
#include "base/format.h"
#include "base/profiler.h"
#include "prim/interpreter.h"

namespace gconv::rewrites {

WeightCache::Lease WeightCache::Concatenated(const std::vector<Array>& parts, size_t axis) {
  prim::TensorType type = {parts[0].dtype, parts[0].shape};
  type.shape[axis] = 0;
  for (const Array& part : parts) {
    type.shape[axis] += part.shape[axis];
  }
  return FindOrInsertLazy(Format("concatenated {}", axis), parts, type.shape,
                          [=] { return prim::Evaluate(prim::Concat{axis}, parts, type).data; });
}

WeightCache::Lease WeightCache::Scaled(const Array& weight, const std::vector<double>& factors) {
  const auto fill = [=](std::span<std::byte> bytes) {
    const std::byte* source = weight.data.bytes().data();
    const size_t run = bytes.size() / factors.size();
    std::vector<double> slice(run / ByteWidth(weight.dtype));
    for (size_t i = 0; i < factors.size(); ++i) {
      LoadElements<double>(weight.dtype, source + i * run, slice);
      std::ranges::transform(slice, slice.begin(), [&](double x) { return x * factors[i]; });
      StoreElements<double>(weight.dtype, slice, &bytes[i * run]);
    }
  };
  return FindOrInsertLazy(Format("scaled {}", AsText(std::as_bytes(std::span(factors)))), {weight},
                          weight.shape,
                          [fill, size = weight.data.size()] { return Storage::Build(size, fill); });
}

WeightCache::Lease WeightCache::FindOrInsertLazy(std::string recipe,
                                                 const std::vector<Array>& sources,
                                                 const Shape& shape,
                                                 std::function<Storage()> compute) {
  return FindOrInsert(std::move(recipe), sources, [&] {
    const auto derive = [run = std::move(compute)] {
      const ProfileSpan span("load", "derive a weight");
      return run();
    };
    const DType dtype = sources[0].dtype;
    return Array{dtype, shape, Storage::Lazy(ByteCount(dtype, ElementCount(shape)), derive)};
  });
}

WeightCache::Lease WeightCache::FindOrInsert(std::string recipe, const std::vector<Array>& sources,
                                             const std::function<Array()>& make) {
  if (weights_.size() >= sweep_at_) {
    std::erase_if(weights_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * weights_.size() + 1;
  }
  for (const Array& source : sources) {
    recipe += Format(" {} {}", source.data.id(), ToString(source.dtype, source.shape));
  }
  std::weak_ptr<const Array>& known = weights_[recipe];
  if (Lease lease = known.lock()) {
    return lease;
  }

  struct Entry {
    std::vector<Array> sources;  // Keeps their ids from being used again.
    Array weight;
  };
  const auto entry = std::make_shared<Entry>(Entry{sources, make()});
  Lease lease(entry, &entry->weight);
  known = lease;
  return lease;
}

}  // namespace gconv::rewrites
