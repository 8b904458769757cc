// Recognises layer norm and RMS norm over the last axes, in the decomposed form that exporters
// write:
//
//   centered = x - mean(x)                                  left out by RMS norm
//   centered / sqrt(mean(centered * centered) + epsilon)    or times the reciprocal
//   ... * scale + bias                                      either may be missing
//
// In f16 and bf16 each of those steps rounds and may overflow, which one kernel would not
// reproduce, so they are left alone.

#include <array>
#include <cmath>
#include <limits>

#include "prim/elementwise.h"
#include "prim/layout.h"
#include "rewrites/passes.h"

namespace gconv::rewrites {
namespace {

using prim::ElementwiseOp;
using prim::expr::Value;

struct NormMatch {
  Term x;
  int64_t size;  // Of a row.
  prim::Norm norm;
  std::optional<Term> scale;
  std::optional<Term> bias;
};

// If `mean` holds the means of a term's rows of `size` elements, returns that term.
std::optional<Term> StripMean(Term mean, int64_t size) {
  const auto scaled = mean.StripReshapes().AsScaled();
  if (!scaled) {
    return std::nullopt;
  }
  const Term sum = scaled->first.StripReshapes();
  const auto* reduce = sum.As<prim::Reduce>();
  const double rounding = mean.dtype() == DType::kFloat32 ? std::numeric_limits<float>::epsilon()
                                                          : std::numeric_limits<double>::epsilon();
  if (reduce == nullptr || reduce->kind != prim::Reduction::kSum ||
      sum.operand(0).shape()[1] != size ||
      std::fabs(scaled->second * static_cast<double>(size) - 1) > rounding) {
    return std::nullopt;
  }
  return sum.operand(0).StripReshapes();
}

// Matches sqrt(x), or 1 / sqrt(x) if `inverse`, and returns x.
std::optional<Term> StripSqrt(Term root, bool inverse) {
  if (root.Is(ElementwiseOp::kPow) && root.operand(1).AsScalar() == (inverse ? -0.5 : 0.5)) {
    return root.operand(0).StripReshapes();
  }
  if (inverse) {
    const bool reciprocal = root.Is(ElementwiseOp::kDiv) && root.operand(0).AsScalar() == 1;
    return reciprocal ? StripSqrt(root.operand(1).StripReshapes(), false) : std::nullopt;
  }
  return root.Is(ElementwiseOp::kSqrt) ? std::optional(root.operand(0).StripReshapes())
                                       : std::nullopt;
}

// Matches x / deviation, or x * deviation if `inverse`.
std::optional<NormMatch> MatchQuotient(Term x, Term deviation, bool inverse) {
  x = x.StripReshapes();
  const int64_t rows = deviation.StripReshapes().StripBroadcast().count();
  const int64_t size = x.count() / rows;
  const std::optional<Term> root = deviation.AsBroadcastVector(rows, size);
  const std::optional<Term> under_root = root ? StripSqrt(*root, inverse) : std::nullopt;
  if (!under_root) {
    return std::nullopt;
  }
  for (const auto& [variance, addend] : under_root->CommutedOperands(ElementwiseOp::kAdd)) {
    const std::optional<double> epsilon = addend.AsScalar();
    const std::optional<Term> squares = StripMean(variance, size);
    if (!epsilon || !squares || !squares->Is(ElementwiseOp::kMul) ||
        squares->operand(0).StripReshapes() != x || squares->operand(1).StripReshapes() != x) {
      continue;
    }
    const auto mean =
        x.Is(ElementwiseOp::kSub) ? x.operand(1).AsBroadcastVector(rows, size) : std::nullopt;
    const bool center = mean && StripMean(*mean, size) == x.operand(0).StripReshapes();
    return NormMatch{center ? x.operand(0) : x, size, {*epsilon, center}};
  }
  return std::nullopt;
}

std::optional<NormMatch> MatchNormalised(Term term) {
  if (term.Is(ElementwiseOp::kDiv)) {
    return MatchQuotient(term.operand(0), term.operand(1), false);
  }
  for (const auto& [x, factor] : term.CommutedOperands(ElementwiseOp::kMul)) {
    if (std::optional<NormMatch> match = MatchQuotient(x, factor, true)) {
      return match;
    }
  }
  return std::nullopt;
}

// Matches `inner`, optionally combined by `op` with a row vector, which is stored in `field`.
std::optional<NormMatch> MatchWithRow(Term term, ElementwiseOp op,
                                      std::optional<Term> NormMatch::* field,
                                      std::optional<NormMatch> (*inner)(Term)) {
  for (const auto& [first, second] : term.CommutedOperands(op)) {
    const std::optional<Term> single_use = first.IfSingleUse();
    std::optional<NormMatch> match = single_use ? inner(*single_use) : std::nullopt;
    if (const std::optional<Term> row =
            match ? second.AsBroadcastVector(match->size, 1) : std::nullopt) {
      (*match).*field = row;
      return match;
    }
  }
  return inner(term);
}

std::optional<NormMatch> MatchScaled(Term term) {
  return MatchWithRow(term, ElementwiseOp::kMul, &NormMatch::scale, MatchNormalised);
}

}  // namespace

std::optional<Value> RecogniseNorm(Term term) {
  if (term.dtype() != DType::kFloat32 && term.dtype() != DType::kFloat64) {
    return std::nullopt;
  }
  const std::optional<NormMatch> match =
      MatchWithRow(term, ElementwiseOp::kAdd, &NormMatch::bias, MatchScaled);
  if (!match) {
    return std::nullopt;
  }
  const Value rows = Reshape(match->x.rewritten(), {term.count() / match->size, match->size});
  const auto row_or = [&](const std::optional<Term>& row, double neutral) {
    return row ? Reshape(row->rewritten(), {match->size})
               : BroadcastTo(ScalarLike(rows, neutral), {match->size});
  };
  const std::array operands = {rows, row_or(match->scale, 1), row_or(match->bias, -0.0)};
  return Reshape(term.builder().Add(match->norm, operands, rows.type()), term.shape());
}

}  // namespace gconv::rewrites
