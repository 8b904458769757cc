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

std::optional<Value> Recognise(Term term) {
  for (const auto recognise : {RecogniseSlice, RecogniseNorm, RecogniseAttention}) {
    if (const std::optional<Value> replacement = recognise(term)) {
      return replacement;
    }
  }
  return std::nullopt;
}

}  // namespace

Rewritten Rewrite(prim::Graph graph, const schedule::Preferences& preferences, WeightCache& cache) {
  Rewritten result = {EliminateCommonSubexpressions(std::move(graph))};
  result.graph = GraphRewriter(result.graph).Run(Recognise);
  result.graph = preferences.half_precision_kernels
                     ? UseHalfPrecisionKernels(std::move(result.graph))
                     : UseF32Kernels(std::move(result.graph));
  if (preferences.derived_weights) {
    result.graph = DeriveWeights(result.graph, cache, result.derived_weights);
  }
  return result;
}

}  // namespace gconv::rewrites
