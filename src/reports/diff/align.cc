// Myers's algorithm: for d = 0, 1, ... edits, find how far along each diagonal a path can get.

#include "reports/diff/align.h"

#include <algorithm>
#include <cstdint>

namespace gconv::reports::diff {
namespace {

using Lines = std::span<const std::string>;

constexpr int64_t kMaxEdits = 4000;

// For one d, the furthest position in `a` on each of the diagonals -d, -d + 2, ..., d.
using Front = std::vector<int64_t>;

struct Step {
  int64_t from;   // The index in the front before.
  int64_t start;  // The position in `a` after the edit.
};

// The better way to index i of the next front: skipping a line of `b`, or one of `a`.
Step BestStep(const Front& front, int64_t i) {
  const bool skips_b = i == 0 || (i < std::ssize(front) && front[i - 1] < front[i]);
  return skips_b ? Step{i, front[i]} : Step{i - 1, front[i - 1] + 1};
}

std::vector<Match> WalkBack(const std::vector<Front>& fronts, int64_t i) {
  std::vector<Match> matches;
  for (int64_t d = std::ssize(fronts) - 1; d >= 0; --d) {
    const Step step = d == 0 ? Step{0, 0} : BestStep(fronts[d - 1], i);
    for (int64_t x = fronts[d][i] - 1; x >= step.start; --x) {
      matches.emplace_back(x, x - (2 * i - d));
    }
    i = step.from;
  }
  std::ranges::reverse(matches);
  return matches;
}

std::vector<Match> CommonEnds(Lines a, Lines b) {
  std::vector<Match> matches;
  const size_t shorter = std::min(a.size(), b.size());
  size_t start = 0;
  for (; start < shorter && a[start] == b[start]; ++start) {
    matches.emplace_back(start, start);
  }
  size_t end = 0;
  while (start + end < shorter && a[a.size() - 1 - end] == b[b.size() - 1 - end]) {
    ++end;
  }
  for (; end > 0; --end) {
    matches.emplace_back(a.size() - end, b.size() - end);
  }
  return matches;
}

}  // namespace

std::vector<Match> Align(Lines a, Lines b) {
  std::vector<Front> fronts;
  for (int64_t d = 0; d <= kMaxEdits; ++d) {
    fronts.emplace_back(d + 1);
    for (int64_t i = 0; i <= d; ++i) {
      int64_t x = d == 0 ? 0 : BestStep(fronts[d - 1], i).start;
      int64_t y = x - (2 * i - d);
      while (x < std::ssize(a) && y < std::ssize(b) && a[x] == b[y]) {
        ++x;
        ++y;
      }
      fronts[d][i] = x;
      if (x == std::ssize(a) && y == std::ssize(b)) {
        return WalkBack(fronts, i);
      }
    }
  }
  return CommonEnds(a, b);
}

}  // namespace gconv::reports::diff
