// TreeEnsemble.

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/elements.h"
#include "runtime/host/arrays.h"
#include "runtime/host/steps.h"

namespace gconv::runtime {
namespace {

// The values of these three are ONNX's.
enum class Test { kAtMost, kBelow, kAtLeast, kAbove, kEqual, kUnequal, kMember };
enum class Aggregate { kMean, kSum, kMin, kMax };
enum class Transform { kNone, kSoftmax, kLogistic };

template <typename Enum>
Enum Choose(int64_t code, Enum last, std::string_view name) {
  if (code < 0 || code > static_cast<int64_t>(last)) {
    Fail(ErrorCode::kUnsupported, "gconv does not support {} as its {}", code, name);
  }
  return static_cast<Enum>(code);
}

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

  bool Holds(double x) const {
    if (missing_is_true && std::isnan(x)) {
      return true;
    }
    if (test == Test::kMember) {
      return std::ranges::count(members, x) > 0;
    }
    const std::array outcomes = {x <= split,  x < split,  x >= split,
                                 (x > split), x == split, x != split};
    return outcomes[static_cast<size_t>(test)];
  }
};

std::vector<double> Numbers(trace::Call& attributes, std::string_view name) {
  return ToVector<double>(trace::Required(attributes.Tensor(name), name));
}

// A list with an entry for each of `count` things, all from 0 up to `limit`.
Shape Indices(trace::Call& attributes, std::string_view name, size_t count, int64_t limit) {
  Shape indices = trace::Required(attributes.Ints(name), name);
  if (indices.size() != count ||
      !std::ranges::all_of(indices, [&](int64_t index) { return index >= 0 && index < limit; })) {
    Fail(ErrorCode::kBadFile, "its {} needs {} entries from 0 up to {}", name, count, limit);
  }
  return indices;
}

class Forest {
 public:
  explicit Forest(trace::Call& attributes)
      : aggregate_(Choose(attributes.Int("aggregate_function", 1), Aggregate::kMax, "aggregate")),
        transform_(Choose(attributes.Int("post_transform", 0), Transform::kLogistic, "transform")),
        width_(attributes.Int("n_targets")),
        weights_(Numbers(attributes, "leaf_weights")),
        targets_(Indices(attributes, "leaf_targetids", weights_.size(), width_)) {
    attributes.Ignore("nodes_hitrates");
    ReadBranches(attributes);
    ReadMembers(attributes);
    const size_t tree_count = trace::Required(attributes.Ints("tree_roots"), "tree_roots").size();
    roots_ = Indices(attributes, "tree_roots", tree_count, std::ssize(branches_));
    if (roots_.empty() || width_ < 1) {
      Fail(ErrorCode::kBadFile, "it has no trees or no targets");
    }
  }

  std::vector<Slot> operator()(const HostCall& call) const {
    const Array x = call.Input(0);
    const int64_t needed = std::ranges::max_element(branches_, {}, &Branch::feature)->feature + 1;
    if (x.shape.size() != 2 || x.shape[1] < needed || !IsFloat(x.dtype)) {
      Fail(ErrorCode::kInvalidInput, "it needs rows of {} floats or more, not {}", needed,
           ToString(x.dtype, x.shape));
    }
    const Shape shape = {x.shape[0], width_};
    const std::vector<double> features = ToVector<double>(x);
    std::vector<double> scores = ToVector<double>(Zeros(x.dtype, shape));
    for (int64_t row = 0; row < shape[0]; ++row) {
      const std::span<double> own = std::span(scores).subspan(row * width_, width_);
      Score(std::span(features).subspan(row * x.shape[1]), own);
      Finish(own);
    }
    return {Slot(MakeArray(x.dtype, shape, scores))};
  }

 private:
  std::vector<Edge> ReadEdges(trace::Call& attributes, std::string_view leaves_name,
                              std::string_view indices_name, size_t count) const {
    const Shape leaves = Indices(attributes, leaves_name, count, 2);
    const Shape indices = Indices(attributes, indices_name, count, INT64_MAX);
    std::vector<Edge> edges;
    for (size_t i = 0; i < count; ++i) {
      if (std::cmp_greater_equal(indices[i], leaves[i] != 0 ? weights_.size() : count)) {
        Fail(ErrorCode::kBadFile, "its {} names {}, which it lacks", indices_name, indices[i]);
      }
      edges.push_back({leaves[i] != 0, indices[i]});
    }
    return edges;
  }

  void ReadBranches(trace::Call& attributes) {
    constexpr std::string_view kMissing = "nodes_missing_value_tracks_true";
    const std::vector<double> splits = Numbers(attributes, "nodes_splits");
    const size_t count = splits.size();
    const Shape tests =
        ToVector<int64_t>(trace::Required(attributes.Tensor("nodes_modes"), "modes"));
    if (tests.size() != count) {
      Fail(ErrorCode::kBadFile, "it has {} modes for {} splits", tests.size(), count);
    }
    const Shape features = Indices(attributes, "nodes_featureids", count, kMaxElements);
    const Shape missing =
        attributes.Has(kMissing) ? Indices(attributes, kMissing, count, 2) : Shape(count, 0);
    const auto if_true = ReadEdges(attributes, "nodes_trueleafs", "nodes_truenodeids", count);
    const auto if_false = ReadEdges(attributes, "nodes_falseleafs", "nodes_falsenodeids", count);
    for (size_t i = 0; i < count; ++i) {
      branches_.push_back({.test = Choose(tests[i], Test::kMember, "mode"),
                           .feature = features[i],
                           .split = splits[i],
                           .missing_is_true = missing[i] != 0,
                           .if_true = if_true[i],
                           .if_false = if_false[i]});
    }
  }

  // The sets are in the order of their branches, and NaN ends each.
  void ReadMembers(trace::Call& attributes) {
    const std::optional<Array> given = attributes.Tensor("membership_values");
    const std::vector<double> values = given ? ToVector<double>(*given) : std::vector<double>();
    auto next = values.begin();
    for (Branch& branch : branches_) {
      if (branch.test != Test::kMember) {
        continue;
      }
      if (next == values.end()) {
        Fail(ErrorCode::kBadFile, "it has too few sets of members");
      }
      const auto end = std::find_if(next, values.end(), [](double x) { return std::isnan(x); });
      branch.members.assign(next, end);
      next = end == values.end() ? end : end + 1;
    }
  }

  int64_t LeafOf(int64_t root, std::span<const double> features) const {
    Edge edge = {false, root};
    for (size_t depth = 0; !edge.to_leaf; ++depth) {
      if (depth == branches_.size()) {
        Fail(ErrorCode::kBadFile, "one of its trees has a cycle");
      }
      const Branch& branch = branches_[edge.index];
      edge = branch.Holds(features[branch.feature]) ? branch.if_true : branch.if_false;
    }
    return edge.index;
  }

  // A target that no leaf names stays 0.
  void Score(std::span<const double> features, std::span<double> scores) const {
    std::vector<bool> reached(scores.size());
    for (const int64_t root : roots_) {
      const int64_t leaf = LeafOf(root, features);
      const double weight = weights_[leaf];
      double& score = scores[targets_[leaf]];
      if (aggregate_ <= Aggregate::kSum || !reached[targets_[leaf]]) {
        score += weight;
      } else {
        score = aggregate_ == Aggregate::kMin ? std::min(score, weight) : std::max(score, weight);
      }
      reached[targets_[leaf]] = true;
    }
    for (double& score : scores) {
      score /= aggregate_ == Aggregate::kMean ? static_cast<double>(roots_.size()) : 1;
    }
  }

  void Finish(std::span<double> scores) const {
    if (transform_ == Transform::kLogistic) {
      for (double& score : scores) {
        score = 1 / (1 + std::exp(-score));
      }
    } else if (transform_ == Transform::kSoftmax) {
      const double largest = std::ranges::max(scores);
      double total = 0;
      for (double& score : scores) {
        score = std::exp(score - largest);
        total += score;
      }
      for (double& score : scores) {
        score /= total;
      }
    }
  }

  Aggregate aggregate_;
  Transform transform_;
  int64_t width_;
  std::vector<double> weights_;  // Of each leaf, as are the targets.
  Shape targets_;
  std::vector<Branch> branches_;
  Shape roots_;
};

HostStep TreeEnsemble(const HostNode& host) {
  return Forest(host.attributes);
}

}  // namespace

const HostTable kTreeSteps = {{"TreeEnsemble", TreeEnsemble, 1, kMlDomain}};

}  // namespace gconv::runtime
