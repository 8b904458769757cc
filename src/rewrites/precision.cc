// Runs kernels in f32 or in half precision, whichever a backend prefers.

#include <algorithm>
#include <utility>

#include "base/elements.h"
#include "prim/elementwise.h"
#include "prim/layout.h"
#include "rewrites/passes.h"

namespace gconv::rewrites {
namespace {

using prim::ElementwiseOp;
using prim::expr::IsHalfPrecision;
using prim::expr::Value;

// Returns the term's values in `dtype`, if that is known to hold them exactly.
std::optional<Value> AsHalfPrecision(Term term, DType dtype, int steps_left = 4) {
  if (term.Is(ElementwiseOp::kCast) && term.operand(0).dtype() == dtype) {
    return term.operand(0).rewritten();
  }
  const auto* constant = term.As<prim::Constant>();
  if (constant != nullptr && term.count() <= prim::expr::Builder::kFoldLimit) {
    const std::vector<double> values = ToVector<double>(constant->value);
    Array half = MakeArray(dtype, term.shape(), values);
    if (ToVector<double>(half) == values) {
      return term.builder().Constant(std::move(half));
    }
  }
  if (steps_left > 0 &&
      prim::IsAnyOf<prim::Reshape, prim::Permute, prim::Broadcast>(term.node().op)) {
    if (const std::optional<Value> x = AsHalfPrecision(term.operand(0), dtype, steps_left - 1)) {
      return term.As<prim::Reshape>() != nullptr
                 ? Reshape(*x, term.shape())
                 : term.builder().Add(term.node().op, {&*x, 1}, {dtype, term.shape()});
    }
  }
  return std::nullopt;
}

// If the term is an f32 kernel whose operands were all upcast from `dtype`, returns it in `dtype`.
std::optional<Value> AsHalfPrecisionKernel(Term term, DType dtype) {
  const std::optional<Term> kernel = term.IfSingleUse();
  if (!kernel || kernel->dtype() != DType::kFloat32 ||
      !prim::IsAnyOf<prim::MatMul, prim::Conv, prim::Pool, prim::Softmax, prim::Norm>(
          kernel->node().op)) {
    return std::nullopt;
  }
  std::vector<Value> operands;
  for (size_t i = 0; i < kernel->node().operands.size(); ++i) {
    const std::optional<Value> operand = AsHalfPrecision(kernel->operand(i), dtype);
    if (!operand) {
      return std::nullopt;
    }
    operands.push_back(*operand);
  }
  return Reshape(term.builder().Add(kernel->node().op, operands, {dtype, kernel->shape()}),
                 term.shape());
}

std::optional<Value> AbsorbCasts(Term cast) {
  if (!cast.Is(ElementwiseOp::kCast) || !IsHalfPrecision(cast.dtype())) {
    return std::nullopt;
  }
  const DType dtype = cast.dtype();
  const std::optional<Term> sum = cast.operand(0).IfSingleUse();
  // Adding a bias afterwards rounds once more. In f16 that could overflow where the sum would not.
  if (sum && dtype == DType::kBFloat16) {
    for (const auto& [first, second] : sum->CommutedOperands(ElementwiseOp::kAdd)) {
      const std::optional<Value> kernel = AsHalfPrecisionKernel(first, dtype);
      if (const std::optional<Value> bias =
              kernel ? AsHalfPrecision(second, dtype) : std::nullopt) {
        return Reshape(*kernel + *bias, cast.shape());
      }
    }
  }
  return AsHalfPrecisionKernel(cast.operand(0), dtype);
}

bool IsHalfPrecisionKernel(const prim::Graph& graph, const prim::Node& node) {
  const auto half = [&](prim::NodeId id) { return IsHalfPrecision(graph.nodes[id].type.dtype); };
  return prim::IsAnyOf<prim::MatMul, prim::Conv, prim::Pool, prim::Reduce, prim::Softmax,
                       prim::Norm, prim::Attention>(node.op) &&
         std::ranges::any_of(node.operands, half);
}

}  // namespace

prim::Graph UseHalfPrecisionKernels(prim::Graph graph) {
  const auto half = [](const prim::Node& node) { return IsHalfPrecision(node.type.dtype); };
  if (std::ranges::none_of(graph.nodes, half)) {
    return graph;
  }
  return GraphRewriter(graph).Run(AbsorbCasts);
}

prim::Graph UseF32Kernels(prim::Graph graph) {
  const auto half = [&](const prim::Node& node) { return IsHalfPrecisionKernel(graph, node); };
  if (std::ranges::none_of(graph.nodes, half)) {
    return graph;
  }
  return GraphRewriter(graph).Run([&](Term term) -> std::optional<Value> {
    if (!half(term.node())) {
      return std::nullopt;
    }
    std::vector<Value> operands;
    operands.reserve(term.node().operands.size());
    for (size_t i = 0; i < term.node().operands.size(); ++i) {
      operands.push_back(Widen(term.operand(i).rewritten()));
    }
    return Cast(term.builder().Add(term.node().op, operands, {DType::kFloat32, term.shape()}),
                term.dtype());
  });
}

}  // namespace gconv::rewrites
