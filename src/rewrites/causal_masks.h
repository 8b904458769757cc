#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "prim/ops.h"
#include "rewrites/graph_rewriter.h"

namespace gconv::rewrites {

// A bias near or below this leaves its key a weight of 0, beside any key that has a small bias.
inline constexpr double kHidingBias = -1e9;

// A mask, as a number of keys that each query may see, and what it does besides.
struct CausalMask {
  std::vector<int64_t> lengths;
  std::optional<prim::expr::Value>
      rest;  // Of the mask's type. Nothing if it would change no score.
  // Whether the other keys get -inf. With a finite bias, they would count if the rest hid all
  // others.
  bool is_absolute = true;
};

// Finds a constant, or a comparison of constant positions, that hides each query's last keys. It
// may be joined to other conditions, such as a padding mask. The mask is [..., queries, keys].
std::optional<CausalMask> SplitCausalMask(const prim::ScoreMod& mod, Term mask);

}  // namespace gconv::rewrites
