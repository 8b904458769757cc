#pragma once

#include <optional>
#include <vector>

#include "rewrites/term.h"
#include "rewrites/weight_cache.h"

// The parts of Rewrite.

namespace gconv::rewrites {

// Leaves one of each set of cheap nodes that compute the same thing, such as the mask that every
// layer of an exported transformer builds anew.
prim::Graph MergeDuplicates(prim::Graph graph);

// Each gives the replacement of a term that ends its pattern.
std::optional<prim::expr::Value> RecogniseNorm(Term term);
std::optional<prim::expr::Value> RecogniseAttention(Term term);

// A kernel in f32 between casts from and to f16 or bf16 becomes a kernel in that dtype.
prim::Graph NarrowKernels(prim::Graph graph);
// The reverse. The casts then fuse with the maps on either side.
prim::Graph WidenKernels(prim::Graph graph);

// Joins products that share their left operand, and folds the scales that follow a convolution
// into its weight. Adds to `leases` what it takes from the cache.
prim::Graph DeriveWeights(const prim::Graph& graph, WeightCache& cache,
                          std::vector<WeightCache::Lease>& leases);

}  // namespace gconv::rewrites
