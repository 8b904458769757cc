// Rewrites that need a changed copy of a weight.

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <tuple>
#include <unordered_map>

#include "base/elements.h"
#include "prim/elementwise.h"
#include "prim/layout.h"
#include "rewrites/passes.h"

namespace gconv::rewrites {
namespace {

using prim::ElementwiseOp;
using prim::NodeId;
using prim::expr::Value;
using Leases = std::vector<WeightCache::Lease>;

// If the term is a constant, returns its elements in the given shape.
std::optional<Array> ConstantOf(std::optional<Term> term, const Shape& shape) {
  const auto* constant = term ? term->StripReshapes().As<prim::Constant>() : nullptr;
  if (constant == nullptr) {
    return std::nullopt;
  }
  return Array{constant->value.dtype, shape, constant->value.data};
}

// A matmul by one constant matrix, and the bias that is added to its result, if any.
struct Projection {
  Term matmul;
  Term result;  // The matmul, or its sum with the bias.
  Array weight;
  bool transposed;  // Whether the weight is stored with a row for each of the result's columns.
  std::optional<Array> bias;
};

std::optional<Projection> MatchProjection(Term matmul) {
  if (matmul.As<prim::MatMul>() == nullptr || matmul.shape()[0] != 1 || !IsFloat(matmul.dtype())) {
    return std::nullopt;
  }
  const int64_t depth = matmul.operand(1).shape()[1];
  const int64_t columns = matmul.shape()[2];
  const Term right = matmul.operand(1).StripReshapes();
  const bool transposed =
      right.As<prim::Permute>() != nullptr && right.shape() == Shape{depth, columns};
  const std::optional<Array> weight = transposed ? ConstantOf(right.operand(0), {columns, depth})
                                                 : ConstantOf(right, {depth, columns});
  return weight ? std::optional(Projection{matmul, matmul, *weight, transposed}) : std::nullopt;
}

// Finds the projections of one input, such as attention's Q, K and V, and merges them into one
// matmul.
class Projections {
 public:
  Projections(GraphRewriter& rewriter, size_t node_count) {
    std::map<NodeId, Projection> found;
    for (NodeId id = 0; id < node_count; ++id) {
      const Term term(rewriter, id);
      if (std::optional<Projection> projection = MatchProjection(term)) {
        found.emplace(id, *std::move(projection));
      }
      for (const auto& [first, second] : term.CommutedOperands(ElementwiseOp::kAdd)) {
        const std::optional<Term> matmul = first.IfSingleUse();
        const auto match = matmul ? found.find(matmul->id()) : found.end();
        const int64_t columns = match != found.end() ? matmul->shape()[2] : 0;
        if (std::optional<Array> bias =
                ConstantOf(second.AsBroadcastVector(columns, 1), {columns})) {
          match->second.result = term;
          match->second.bias = std::move(bias);
        }
      }
    }
    std::map<std::tuple<NodeId, int64_t, bool>, size_t> open;
    for (auto& [id, projection] : found) {
      const Term x = projection.matmul.operand(0);
      const std::tuple key(x.StripReshapes().id(), x.shape()[2], projection.transposed);
      if (!open.contains(key) || groups_[open[key]].members.size() == kMaxGroupSize) {
        open[key] = groups_.size();
        groups_.emplace_back();
      }
      Group& group = groups_[open[key]];
      places_.emplace(projection.result.id(), Place{open[key], group.columns});
      group.columns += projection.matmul.shape()[2];
      group.members.push_back(std::move(projection));
    }
  }

  std::optional<Value> Replace(Term term, WeightCache& cache, Leases& leases) {
    const auto place = places_.find(term.id());
    if (place == places_.end() || groups_[place->second.group].members.size() == 1) {
      return std::nullopt;
    }
    Group& group = groups_[place->second.group];
    if (!group.joined) {
      group.joined = Join(group, cache, leases);
    }
    const int64_t columns = term.count() / group.joined->shape()[1];
    return Reshape(Slice(*group.joined, 2, place->second.first_column, columns), term.shape());
  }

 private:
  // Groups are limited because all of a group's results are live at once, and every layer of a
  // decoder may project the same input.
  static constexpr size_t kMaxGroupSize = 4;

  struct Group {
    std::vector<Projection> members;
    int64_t columns = 0;
    std::optional<Value> joined;
  };

  struct Place {
    size_t group;
    int64_t first_column;
  };

  static Value Join(const Group& group, WeightCache& cache, Leases& leases) {
    const Projection& first = group.members[0];
    prim::expr::Builder& builder = first.matmul.builder();
    const DType dtype = first.matmul.dtype();
    std::vector<Array> weights;
    std::vector<Array> biases;
    for (const Projection& member : group.members) {
      const int64_t columns = member.matmul.shape()[2];
      weights.push_back(member.weight);
      // Adding -0 changes nothing, not even the sign of a zero.
      biases.push_back(member.bias ? *member.bias
                                   : MakeArray(dtype, {columns}, std::vector(columns, -0.0)));
    }
    const auto concatenate = [&](const std::vector<Array>& parts, size_t axis) {
      return builder.Constant(*leases.emplace_back(cache.Concatenated(parts, axis)));
    };
    Value weight = concatenate(weights, first.transposed ? 0 : 1);
    weight = first.transposed ? Permute(weight, {1, 0}) : weight;
    const Value x = first.matmul.operand(0).rewritten();
    const std::array operands = {x, Reshape(weight, {1, x.shape()[2], group.columns})};
    const Value matmul =
        builder.Add(prim::MatMul{}, operands, {dtype, {1, x.shape()[1], group.columns}});
    const bool biased = std::ranges::any_of(
        group.members, [](const Projection& member) { return member.bias.has_value(); });
    return biased ? matmul + concatenate(biases, 0) : matmul;
  }

  std::vector<Group> groups_;
  std::unordered_map<NodeId, Place> places_;  // Of each projection's result.
};

// A convolution, times one factor and plus one offset for each feature.
struct ScaledConvolution {
  Term convolution;
  std::vector<double> factors;
  std::vector<double> offsets;
};

// A scaled weight could leave the range of f16.
bool CanScale(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kBFloat16;
}

// Matches a convolution followed by a batch norm, or by any short chain of arithmetic with one
// constant for each feature.
std::optional<ScaledConvolution> MatchScaledConvolution(Term term, int steps_left) {
  if (!CanScale(term.dtype())) {
    return std::nullopt;
  }
  if (term.As<prim::Conv>() != nullptr) {
    const auto features = static_cast<size_t>(term.shape()[1]);
    return ScaledConvolution{term, std::vector(features, 1.0), std::vector(features, 0.0)};
  }
  if (term.Is(ElementwiseOp::kCast) && steps_left > 0) {
    // An f32 convolution must keep any rounding that follows it.
    const std::optional<Term> inner = term.operand(0).IfSingleUse();
    auto match = inner ? MatchScaledConvolution(*inner, steps_left - 1) : std::nullopt;
    return match && match->convolution.dtype() == DType::kBFloat16 ? match : std::nullopt;
  }
  const bool commutes = term.Is(ElementwiseOp::kAdd) || term.Is(ElementwiseOp::kMul);
  const size_t sides = commutes                                                       ? 2
                       : term.Is(ElementwiseOp::kSub) || term.Is(ElementwiseOp::kDiv) ? 1
                                                                                      : 0;
  for (size_t side = 0; side < sides && steps_left > 0; ++side) {
    const std::optional<Term> inner = term.operand(side).IfSingleUse();
    auto match = inner ? MatchScaledConvolution(*inner, steps_left - 1) : std::nullopt;
    if (!match) {
      continue;
    }
    const Shape& shape = match->convolution.shape();
    const int64_t pixels = ElementCount(std::span(shape).subspan(2));
    const auto constant =
        ConstantOf(term.operand(1 - side).AsBroadcastVector(shape[1], pixels), {shape[1]});
    if (!constant) {
      continue;
    }
    const std::vector<double> numbers = ToVector<double>(*constant);
    for (size_t i = 0; i < numbers.size(); ++i) {
      if (term.Is(ElementwiseOp::kAdd) || term.Is(ElementwiseOp::kSub)) {
        match->offsets[i] += commutes ? numbers[i] : -numbers[i];
      } else {
        const double factor = commutes ? numbers[i] : 1 / numbers[i];
        match->factors[i] *= factor;
        match->offsets[i] *= factor;
      }
    }
    return match;
  }
  return std::nullopt;
}

std::optional<Value> FoldIntoConvolution(Term term, WeightCache& cache, Leases& leases) {
  constexpr int kMaxSteps = 8;
  const auto match = MatchScaledConvolution(term, kMaxSteps);
  const auto finite = [](double x) { return std::isfinite(static_cast<float>(x)); };
  if (!match || match->convolution.dtype() != term.dtype() ||
      std::ranges::count(match->factors, 1.0) == std::ssize(match->factors) ||
      !std::ranges::all_of(match->factors, finite) ||
      !std::ranges::all_of(match->offsets, finite)) {
    return std::nullopt;
  }
  const Term convolution = match->convolution;
  const auto weight = ConstantOf(convolution.operand(1), convolution.operand(1).shape());
  if (!weight) {
    return std::nullopt;
  }
  prim::expr::Builder& builder = term.builder();
  leases.push_back(cache.Scaled(*weight, match->factors));
  const std::array operands = {convolution.operand(0).rewritten(),
                               builder.Constant(*leases.back())};
  const Value result = builder.Copy(convolution.node(), operands);
  const Value bias = builder.Constant(MakeArray(term.dtype(), {result.shape()[1]}, match->offsets));
  return Reshape(result + AlongAxis(bias, 1, result.rank()), term.shape());
}

}  // namespace

prim::Graph DeriveWeights(const prim::Graph& graph, WeightCache& cache, Leases& leases) {
  GraphRewriter rewriter(graph);
  Projections projections(rewriter, graph.nodes.size());
  return rewriter.Run([&](Term term) {
    const std::optional<Value> part = projections.Replace(term, cache, leases);
    return part ? part : FoldIntoConvolution(term, cache, leases);
  });
}

}  // namespace gconv::rewrites
