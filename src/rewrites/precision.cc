// Runs kernels in f32 or in half precision, whichever a backend supports.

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
std::optional<Value> AsHalfPrecision(Term term, DType dtype, int steps_left = 6) {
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
  if (!term.builder().IsSupported(kernel->node().op, operands)) {
    return std::nullopt;
  }
  return Reshape(term.builder().Add(kernel->node().op, operands, {dtype, kernel->shape()}),
                 term.shape());
}

std::optional<Value> AbsorbCasts(Term cast) {
  if (!cast.Is(ElementwiseOp::kCast) || !IsHalfPrecision(cast.dtype())) {
    return std::nullopt;
  }
  const DType dtype = cast.dtype();
  // Lowering moves half-precision elements about in f32, where onnxruntime lacks the operator.
  if (const std::optional<Value> moved = AsHalfPrecision(cast.operand(0), dtype)) {
    return moved;
  }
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

// Whether the term is a constant, under any casts and views.
bool IsWeight(Term term) {
  while (term.Is(ElementwiseOp::kCast) ||
         prim::IsAnyOf<prim::Reshape, prim::Permute>(term.node().op)) {
    term = term.operand(0);
  }
  return term.As<prim::Constant>() != nullptr && term.count() > prim::expr::Builder::kFoldLimit;
}

// An f32 kernel reads its large operands as they are stored: a matmul's weight, and attention's key
// and value.
std::optional<Value> ReadHalfPrecisionOperands(Term term) {
  const bool has_weight =
      term.As<prim::MatMul>() != nullptr && term.shape()[0] == 1 && IsWeight(term.operand(1));
  if (term.dtype() != DType::kFloat32 || (!has_weight && term.As<prim::Attention>() == nullptr)) {
    return std::nullopt;
  }
  const size_t last = has_weight ? 1 : 2;
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    std::vector<Value> operands = term.RewrittenOperands();
    operands[1] = AsHalfPrecision(term.operand(1), dtype).value_or(operands[1]);
    operands[last] = AsHalfPrecision(term.operand(last), dtype).value_or(operands[last]);
    if (operands[1].dtype() == dtype && operands[last].dtype() == dtype &&
        term.builder().IsSupported(term.node().op, operands)) {
      return term.builder().Copy(term.node(), operands);
    }
  }
  return std::nullopt;
}

std::optional<Value> WidenUnsupported(Term term) {
  const prim::Op& op = term.node().op;
  if (!prim::IsAnyOf<prim::MatMul, prim::Conv, prim::Pool, prim::Reduce, prim::Softmax, prim::Norm,
                     prim::Attention>(op)) {
    return std::nullopt;
  }
  std::vector<Value> operands = term.RewrittenOperands();
  if (std::ranges::none_of(operands, IsHalfPrecision, &Value::dtype) ||
      term.builder().IsSupported(op, operands)) {
    return std::nullopt;
  }
  std::ranges::transform(operands, operands.begin(), prim::expr::Widen);
  return Cast(term.builder().Add(op, operands, {DType::kFloat32, term.shape()}), term.dtype());
}

}  // namespace

prim::Graph ChoosePrecision(prim::Graph graph, const prim::Supports& supports) {
  const auto half = [](const prim::Node& node) { return IsHalfPrecision(node.type.dtype); };
  if (std::ranges::none_of(graph.nodes, half)) {
    return graph;
  }
  graph = GraphRewriter(graph, supports).Run(WidenUnsupported);
  return GraphRewriter(graph, supports).Run([](Term term) {
    const std::optional<Value> kernel = AbsorbCasts(term);
    return kernel ? kernel : ReadHalfPrecisionOperands(term);
  });
}

}  // namespace gconv::rewrites
