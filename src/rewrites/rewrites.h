#pragma once

#include <vector>

#include "prim/graph.h"
#include "rewrites/weight_cache.h"
#include "schedule/schedule.h"

namespace gconv::rewrites {

struct Rewritten {
  prim::Graph graph;
  // While these live, other graphs get the same constants from the cache.
  std::vector<WeightCache::Lease> derived_weights;
};

// A graph that gives the same results with less work. Repeated nodes are merged, norms and
// attention that were spelled out become primitives, and then the preferences are applied.
Rewritten Rewrite(prim::Graph graph, const schedule::Preferences& preferences, WeightCache& cache);

}  // namespace gconv::rewrites
