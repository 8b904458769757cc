#include "runtime/host/forest.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"

namespace gconv::runtime {
namespace {

bool Holds(const Forest::Branch& branch, double x) {
  if (branch.missing_is_true && std::isnan(x)) {
    return true;
  }
  if (branch.test == Forest::Test::kMember) {
    return std::ranges::count(branch.members, x) > 0;
  }
  const double split = branch.split;
  const std::array outcomes = {x <= split,  x < split,  x >= split,
                               (x > split), x == split, x != split};
  return outcomes[static_cast<size_t>(branch.test)];
}

int64_t LeafOf(const Forest& forest, Forest::Edge edge, std::span<const double> features) {
  for (size_t depth = 0; !edge.to_leaf; ++depth) {
    if (depth == forest.branches.size()) {
      Fail(ErrorCode::kBadFile, "one of its trees has a cycle");
    }
    const Forest::Branch& branch = forest.branches[edge.index];
    edge = Holds(branch, features[branch.feature]) ? branch.if_true : branch.if_false;
  }
  return edge.index;
}

}  // namespace

int64_t Forest::Width() const {
  return branches.empty() ? 0
                          : std::ranges::max_element(branches, {}, &Branch::feature)->feature + 1;
}

void Forest::Score(std::span<const double> features, std::span<double> scores) const {
  std::vector<bool> reached(scores.size());
  for (const Edge root : roots) {
    for (const auto [target, weight] : leaves[LeafOf(*this, root, features)]) {
      double& score = scores[target];
      if (aggregate <= Aggregate::kSum || !reached[target]) {
        score += weight;
      } else {
        score = aggregate == Aggregate::kMin ? std::min(score, weight) : std::max(score, weight);
      }
      reached[target] = true;
    }
  }
  for (double& score : scores) {
    score /= aggregate == Aggregate::kMean ? static_cast<double>(roots.size()) : 1;
  }
}

}  // namespace gconv::runtime
