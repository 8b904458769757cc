#pragma once

#include <vector>

#include "prim/graph.h"
#include "rewrites/weight_cache.h"
#include "schedule/backend.h"

namespace gconv::rewrites {

struct Rewritten {
  prim::Graph graph;
  // While these leases live, other graphs get the same constants from the cache.
  std::vector<WeightCache::Lease> derived_weights;
};

// Returns a graph that gives the same results with less work. It merges common subexpressions,
// fuses decomposed norms and attention into primitives, and then suits the graph to a backend.
Rewritten Rewrite(prim::Graph graph, const schedule::Preferences& preferences,
                  const prim::Supports& supports, WeightCache& cache);

// Replaces each expression that unpacks or dequantises a weight with a constant. The backend
// computes that constant once, and all plans share it. Expressions that would exceed a memory
// budget stay in the graph, and are computed in every call.
void UnpackWeights(Rewritten& rewritten, schedule::Backend& backend, WeightCache& cache);

}  // namespace gconv::rewrites
