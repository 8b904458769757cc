#pragma once

#include <optional>
#include <vector>

#include "rewrites/graph_rewriter.h"
#include "rewrites/weight_cache.h"

// The passes that Rewrite runs.

namespace gconv::rewrites {

// Merges cheap nodes that compute the same thing, such as the mask that every layer of an exported
// transformer builds anew.
prim::Graph EliminateCommonSubexpressions(prim::Graph graph);

// Each returns a fused primitive if `term` is the last node of its pattern.
std::optional<prim::expr::Value> RecogniseNorm(Term term);
std::optional<prim::expr::Value> RecogniseAttention(Term term);

// A kernel on f16 or bf16 that the backend lacks runs in f32, between casts that fuse with the
// elementwise ops on either side. Where the backend has one, it replaces an f32 kernel and its
// casts.
prim::Graph ChoosePrecision(prim::Graph graph, const prim::Supports& supports);

// Has attention read a key and value that heads share only once, and only those keys that a causal
// mask, or that of a KV cache, shows.
prim::Graph TrimAttention(prim::Graph graph);

// Merges matmuls that share their left operand, and folds the scales that follow a convolution into
// its weight. The weights that it takes from the cache are added to `leases`.
prim::Graph DeriveWeights(const prim::Graph& graph, WeightCache& cache,
                          std::vector<WeightCache::Lease>& leases);

}  // namespace gconv::rewrites
