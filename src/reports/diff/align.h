#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace gconv::reports::diff {

// A position in each of two sequences.
using Match = std::pair<size_t, size_t>;

// A longest common subsequence, in order. If the sequences are more than a few thousand edits
// apart, only their common start and end are matched, which bounds time and memory.
std::vector<Match> Align(std::span<const std::string> a, std::span<const std::string> b);

}  // namespace gconv::reports::diff
