#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "prim/graph.h"

namespace gconv::prim {

// An input that its owner gives up, and the output that is to take its place.
struct Donation {
  size_t input;
  size_t output;
};

// Finds the donations whose output is the input after some scatters, where nothing else reads the
// earlier values. Each such input becomes state, which a schedule writes in place. Its output is
// dropped from the graph, so that later outputs move down. Returns those donations.
std::vector<Donation> WriteInPlace(Graph& graph, std::span<const Donation> donations);

}  // namespace gconv::prim
