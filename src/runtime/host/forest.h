#pragma once

#include <span>
#include <vector>

#include "base/shape.h"

namespace gconv::runtime {

// Decision trees, whose leaves add to a row of scores.
struct Forest {
  // The values of these two are those of TreeEnsemble's attributes.
  enum class Test { kAtMost, kBelow, kAtLeast, kAbove, kEqual, kUnequal, kMember };
  enum class Aggregate { kMean, kSum, kMin, kMax };

  struct Edge {
    bool to_leaf;
    int64_t index;
  };

  struct Branch {
    Test test;
    int64_t feature;
    double split;
    std::vector<double> members;
    bool missing_is_true;
    Edge if_true;
    Edge if_false;
  };

  struct Vote {
    int64_t target;
    double weight;
  };

  std::vector<Edge> roots;
  std::vector<Branch> branches;
  std::vector<std::vector<Vote>> leaves;
  Aggregate aggregate = Aggregate::kSum;

  // How many features its tests need.
  int64_t Width() const;

  // `scores` start at 0, which a target that no leaf names keeps. A cycle throws kBadFile.
  void Score(std::span<const double> features, std::span<double> scores) const;
};

}  // namespace gconv::runtime
