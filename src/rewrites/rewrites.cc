#include "rewrites/rewrites.h"

#include <algorithm>
#include <utility>

#include "base/elements.h"
#include "prim/layout.h"
#include "rewrites/passes.h"

namespace gconv::rewrites {
namespace {

using prim::expr::Value;

// Turns a gather at constant, consecutive indices into a slice. Exporters write select and unbind
// so.
std::optional<Value> RecogniseSlice(Term term) {
  const auto* constant =
      term.As<prim::Gather>() != nullptr ? term.operand(1).As<prim::Constant>() : nullptr;
  if (constant == nullptr) {
    return std::nullopt;
  }
  const std::vector<int64_t> indices = ToVector<int64_t>(constant->value);
  const auto apart = [](int64_t index, int64_t next) { return next != index + 1; };
  if (std::ranges::adjacent_find(indices, apart) != indices.end()) {
    return std::nullopt;
  }
  // Strides may be unable to express the gather's shape, so slice the tensor from before the
  // reshape.
  const Term data = term.operand(0);
  Term source = data;
  size_t axis = 1;
  const std::span shape = data.StripReshapes().shape();
  for (size_t i = 0; i < shape.size(); ++i) {
    if (ElementCount(shape.first(i)) == data.shape()[0] && shape[i] == data.shape()[1]) {
      source = data.StripReshapes();
      axis = i;
    }
  }
  return Reshape(Slice(source.rewritten(), axis, indices[0], std::ssize(indices)), term.shape());
}

// Gathers the columns of a weight, rather than the rows of its transpose, which would be a copy. An
// embedding that is tied to the output layer is read so.
std::optional<Value> RecogniseColumnGather(Term term) {
  if (term.As<prim::Gather>() == nullptr || term.shape()[0] != 1) {
    return std::nullopt;
  }
  const Term table = term.operand(0).StripReshapes();
  const Shape transposed = {term.operand(0).shape()[1], term.shape()[2]};
  if (table.As<prim::Permute>() == nullptr || table.shape() != transposed ||
      table.operand(0).As<prim::Constant>() == nullptr) {
    return std::nullopt;
  }
  const Value columns = Take(table.operand(0).rewritten(), term.operand(1).rewritten(), 1);
  return Reshape(Permute(columns, {1, 0}), term.shape());
}

// An integer kernel rounds its own sums to f32, so that it can take what follows as an epilogue.
std::optional<Value> RecogniseRoundedSums(Term term) {
  const std::optional<Term> sums =
      term.Is(prim::ElementwiseOp::kCast) ? term.operand(0).IfSingleUse() : std::nullopt;
  if (!sums || term.dtype() != DType::kFloat32 ||
      !prim::IsAnyOf<prim::IntegerMatMul, prim::IntegerConv>(sums->node().op)) {
    return std::nullopt;
  }
  return Reshape(
      term.builder().Add(sums->node().op, sums->RewrittenOperands(), {term.dtype(), sums->shape()}),
      term.shape());
}

std::optional<Value> Recognise(Term term) {
  for (const auto recognise : {RecogniseSlice, RecogniseColumnGather, RecogniseRoundedSums,
                               RecogniseNorm, RecogniseAttention}) {
    if (const std::optional<Value> replacement = recognise(term)) {
      return replacement;
    }
  }
  return std::nullopt;
}

}  // namespace

Rewritten Rewrite(prim::Graph graph, const schedule::Preferences& preferences,
                  const prim::Supports& supports, WeightCache& cache) {
  Rewritten result = {EliminateCommonSubexpressions(std::move(graph))};
  result.graph = GraphRewriter(result.graph).Run(Recognise);
  result.graph = ChoosePrecision(std::move(result.graph), supports);
  result.graph = TrimAttention(std::move(result.graph));
  if (preferences.derived_weights) {
    result.graph = DeriveWeights(result.graph, cache, result.derived_weights);
  }
  return result;
}

}  // namespace gconv::rewrites
