// The operators that hold a forest: TreeEnsemble, and the classifier and regressor before it.

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "base/elements.h"
#include "base/text.h"
#include "runtime/host/forest.h"
#include "runtime/host/scores.h"

namespace gconv::runtime {
namespace {

template <typename Enum>
Enum Choose(int64_t code, Enum last, std::string_view name) {
  if (code < 0 || code > static_cast<int64_t>(last)) {
    Fail(ErrorCode::kUnsupported, "gconv does not support {} as its {}", code, name);
  }
  return static_cast<Enum>(code);
}

template <typename Enum, size_t kCount>
Enum ChooseByName(const std::string& name, const std::array<std::string_view, kCount>& names) {
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) {
    Fail(ErrorCode::kUnsupported, "gconv does not know {}", Quote(name));
  }
  return static_cast<Enum>(found - names.begin());
}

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

Shape MissingFlags(trace::Call& attributes, size_t count) {
  constexpr std::string_view kName = "nodes_missing_value_tracks_true";
  return attributes.Ints(kName).value_or(Shape()).empty() ? Shape(count, 0)
                                                          : Indices(attributes, kName, count, 2);
}

std::vector<Forest::Edge> ReadEdges(trace::Call& attributes, std::string_view leaves_name,
                                    std::string_view indices_name, size_t count,
                                    const Forest& forest) {
  const Shape leaves = Indices(attributes, leaves_name, count, 2);
  const Shape indices = Indices(attributes, indices_name, count, INT64_MAX);
  std::vector<Forest::Edge> edges;
  for (size_t i = 0; i < count; ++i) {
    if (std::cmp_greater_equal(indices[i], leaves[i] != 0 ? forest.leaves.size() : count)) {
      Fail(ErrorCode::kBadFile, "its {} names {}, which it lacks", indices_name, indices[i]);
    }
    edges.push_back({leaves[i] != 0, indices[i]});
  }
  return edges;
}

void ReadBranches(trace::Call& attributes, Forest& forest) {
  const std::vector<double> splits = Numbers(attributes, "nodes_splits");
  const size_t count = splits.size();
  const Shape tests = ToVector<int64_t>(trace::Required(attributes.Tensor("nodes_modes"), "modes"));
  if (tests.size() != count) {
    Fail(ErrorCode::kBadFile, "it has {} modes for {} splits", tests.size(), count);
  }
  const Shape features = Indices(attributes, "nodes_featureids", count, kMaxElements);
  const Shape missing = MissingFlags(attributes, count);
  const auto if_true = ReadEdges(attributes, "nodes_trueleafs", "nodes_truenodeids", count, forest);
  const auto if_false =
      ReadEdges(attributes, "nodes_falseleafs", "nodes_falsenodeids", count, forest);
  for (size_t i = 0; i < count; ++i) {
    forest.branches.push_back({.test = Choose(tests[i], Forest::Test::kMember, "mode"),
                               .feature = features[i],
                               .split = splits[i],
                               .missing_is_true = missing[i] != 0,
                               .if_true = if_true[i],
                               .if_false = if_false[i]});
  }
}

// The sets are in the order of their branches, and NaN ends each.
void ReadMembers(trace::Call& attributes, Forest& forest) {
  const std::optional<Array> given = attributes.Tensor("membership_values");
  const std::vector<double> values = given ? ToVector<double>(*given) : std::vector<double>();
  auto next = values.begin();
  for (Forest::Branch& branch : forest.branches) {
    if (branch.test != Forest::Test::kMember) {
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

HostStep TreeEnsemble(const HostNode& host) {
  trace::Call& attributes = host.attributes;
  const int64_t width = attributes.Int("n_targets");
  const std::vector<double> weights = Numbers(attributes, "leaf_weights");
  Forest forest{.aggregate = Choose(attributes.Int("aggregate_function", 1),
                                    Forest::Aggregate::kMax, "aggregate")};
  for (const int64_t target : Indices(attributes, "leaf_targetids", weights.size(), width)) {
    forest.leaves.push_back({{target, weights[forest.leaves.size()]}});
  }
  attributes.Ignore("nodes_hitrates");
  ReadBranches(attributes, forest);
  ReadMembers(attributes, forest);
  const size_t trees = trace::Required(attributes.Ints("tree_roots"), "tree_roots").size();
  for (const int64_t root : Indices(attributes, "tree_roots", trees, std::ssize(forest.branches))) {
    forest.roots.push_back({false, root});
  }
  if (forest.roots.empty() || width < 1) {
    Fail(ErrorCode::kBadFile, "it has no trees or no targets");
  }
  const Transform transform =
      Choose(attributes.Int("post_transform", 0), Transform::kProbit, "transform");
  return [=](const HostCall& call) {
    const auto scorer = [&](auto features, std::span<double> scores) {
      forest.Score(features, scores);
      Apply(transform, scores);
      return 0;
    };
    const Array x = call.Input(0);
    return ScoreRows({x, forest.Width(), INT64_MAX}, width, nullptr, scorer, x.dtype);
  };
}

// The names of the attributes that list the leaves' votes.
struct VoteNames {
  std::string_view trees;
  std::string_view nodes;
  std::string_view targets;
  std::string_view weights;
  std::string_view weights_tensor;
};

// The older operators list leaves among the nodes, each by its tree and its number in that. A
// tree's root is its first node.
Forest ReadListedForest(trace::Call& attributes, const VoteNames& names, int64_t width) {
  constexpr auto kTests = std::to_array<std::string_view>(
      {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"});
  const auto modes = trace::Required(attributes.Strings("nodes_modes"), "nodes_modes");
  const auto column = [&](std::string_view name) {
    return Indices(attributes, name, modes.size(), kMaxElements);
  };
  const Shape trees = column("nodes_treeids");
  const Shape numbers = column("nodes_nodeids");
  Forest forest;
  std::map<std::pair<int64_t, int64_t>, Forest::Edge> nodes;
  for (size_t i = 0, branches = 0; i < modes.size(); ++i) {
    const bool is_leaf = modes[i] == "LEAF";
    const Forest::Edge edge{is_leaf, static_cast<int64_t>(is_leaf ? i - branches : branches++)};
    const auto known = nodes.lower_bound({trees[i], 0});
    if (known == nodes.end() || known->first.first != trees[i]) {
      forest.roots.push_back(edge);
    }
    nodes[{trees[i], numbers[i]}] = edge;
    forest.leaves.resize(i + 1 - branches);
  }
  const auto find = [&](int64_t tree, int64_t number) {
    const auto found = nodes.find({tree, number});
    if (found == nodes.end()) {
      Fail(ErrorCode::kBadFile, "its tree {} has no node {}", tree, number);
    }
    return found->second;
  };

  const std::vector<double> splits =
      ReadNumbers(attributes, "nodes_values", "nodes_values_as_tensor");
  if (splits.size() != modes.size() || modes.empty()) {
    Fail(ErrorCode::kBadFile, "it has {} values for {} nodes", splits.size(), modes.size());
  }
  const Shape features = column("nodes_featureids");
  const Shape if_true = column("nodes_truenodeids");
  const Shape if_false = column("nodes_falsenodeids");
  const Shape missing = MissingFlags(attributes, modes.size());
  for (size_t i = 0; i < modes.size(); ++i) {
    if (modes[i] != "LEAF") {
      forest.branches.push_back({.test = ChooseByName<Forest::Test>(modes[i], kTests),
                                 .feature = features[i],
                                 .split = splits[i],
                                 .missing_is_true = missing[i] != 0,
                                 .if_true = find(trees[i], if_true[i]),
                                 .if_false = find(trees[i], if_false[i])});
    }
  }

  const std::vector<double> weights = ReadNumbers(attributes, names.weights, names.weights_tensor);
  const Shape owners = Indices(attributes, names.trees, weights.size(), kMaxElements);
  const Shape leaves = Indices(attributes, names.nodes, weights.size(), kMaxElements);
  const Shape targets = Indices(attributes, names.targets, weights.size(), width);
  for (size_t i = 0; i < weights.size(); ++i) {
    if (const Forest::Edge leaf = find(owners[i], leaves[i]); leaf.to_leaf) {
      forest.leaves[leaf.index].push_back({targets[i], weights[i]});
    }
  }
  attributes.Ignore("nodes_hitrates");
  attributes.Ignore("nodes_hitrates_as_tensor");
  return forest;
}

// What each score starts at.
std::vector<double> ReadBases(trace::Call& attributes, int64_t width) {
  std::vector<double> bases = ReadNumbers(attributes, "base_values", "base_values_as_tensor");
  if (width < 1 || width > INT32_MAX || (!bases.empty() && std::ssize(bases) != width)) {
    Fail(ErrorCode::kUnsupported, "gconv cannot tell what {} base values mean for {} scores",
         bases.size(), width);
  }
  return bases;
}

void ScoreFromBases(const Forest& forest, std::span<const double> bases,
                    std::span<const double> features, std::span<double> scores) {
  forest.Score(features, scores);
  std::ranges::transform(bases, scores, scores.begin(), std::plus());
}

HostStep TreeEnsembleRegressor(const HostNode& host) {
  trace::Call& attributes = host.attributes;
  const int64_t width = attributes.Int("n_targets", 1);
  Forest forest = ReadListedForest(attributes,
                                   {"target_treeids", "target_nodeids", "target_ids",
                                    "target_weights", "target_weights_as_tensor"},
                                   width);
  forest.aggregate = ChooseByName<Forest::Aggregate>(
      attributes.String("aggregate_function", "SUM"),
      std::to_array<std::string_view>({"AVERAGE", "SUM", "MIN", "MAX"}));
  return [forest = std::move(forest), width, bases = ReadBases(attributes, width),
          transform = ReadTransform(attributes)](const HostCall& call) {
    return ScoreRows({call.Input(0), forest.Width(), INT64_MAX}, width, nullptr,
                     [&](auto features, auto scores) {
                       ScoreFromBases(forest, bases, features, scores);
                       Apply(transform, scores);
                       return 0;
                     });
  };
}

// With two classes, the leaves may give just one score, which is that of the second. It is a
// probability if no weight is negative and nothing transforms it.
HostStep TreeEnsembleClassifier(const HostNode& host) {
  trace::Call& attributes = host.attributes;
  const Array labels = ReadLabels(attributes, "classlabels_int64s");
  const int64_t width = labels.shape[0];
  const Transform transform = ReadTransform(attributes);
  Forest forest = ReadListedForest(
      attributes,
      {"class_treeids", "class_nodeids", "class_ids", "class_weights", "class_weights_as_tensor"},
      width);
  std::set<int64_t> targets;
  bool is_probability = transform == Transform::kNone;
  for (const auto [target, weight] : forest.leaves | std::views::join) {
    targets.insert(target);
    is_probability = is_probability && weight >= 0;
  }
  const bool has_one_score = width == 2 && targets.size() == 1;
  for (Forest::Vote& vote : forest.leaves | std::views::join) {
    vote.target = has_one_score ? 0 : vote.target;
  }
  return [=, bases = ReadBases(attributes, has_one_score ? 1 : width)](const HostCall& call) {
    return ScoreRows({call.Input(0), forest.Width(), INT64_MAX}, width, &labels,
                     [&](auto features, auto scores) {
                       ScoreFromBases(forest, bases, features, scores);
                       if (has_one_score) {
                         AddFirstClass(scores, is_probability);
                       }
                       // Scores that are equal as they are returned are a tie, which the first
                       // class wins.
                       std::ranges::for_each(
                           scores, [](double& score) { score = static_cast<float>(score); });
                       const int64_t label = PositionOfLargest(scores);
                       Apply(transform, scores);
                       return label;
                     });
  };
}

}  // namespace

const HostTable kTreeSteps = {
    {"TreeEnsemble", TreeEnsemble, 1, kMlDomain},
    {"TreeEnsembleClassifier", TreeEnsembleClassifier, 1, kMlDomain},
    {"TreeEnsembleRegressor", TreeEnsembleRegressor, 1, kMlDomain},
};

}  // namespace gconv::runtime
