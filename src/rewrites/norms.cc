// Layer norm and RMS norm over the last axes, as exporters spell them out:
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

struct Match {
  Term x;
  int64_t size;  // Of a row.
  prim::Norm norm;
  std::optional<Term> scale;
  std::optional<Term> bias;
};

// The term whose rows of `size` elements this one holds the means of.
std::optional<Term> AveragedBy(Term mean, int64_t size) {
  const auto scaled = mean.Unshaped().Scaled();
  if (!scaled) {
    return std::nullopt;
  }
  const Term sum = scaled->first.Unshaped();
  const auto* reduce = sum.As<prim::Reduce>();
  const double rounding = mean.dtype() == DType::kFloat32 ? std::numeric_limits<float>::epsilon()
                                                          : std::numeric_limits<double>::epsilon();
  if (reduce == nullptr || reduce->kind != prim::Reduction::kSum ||
      sum.operand(0).shape()[1] != size ||
      std::fabs(scaled->second * static_cast<double>(size) - 1) > rounding) {
    return std::nullopt;
  }
  return sum.operand(0).Unshaped();
}

// The term that this one is the square root of or, if `inverse`, the reciprocal of that.
std::optional<Term> Radicand(Term root, bool inverse) {
  if (root.Is(ElementwiseOp::kPow) && root.operand(1).Number() == (inverse ? -0.5 : 0.5)) {
    return root.operand(0).Unshaped();
  }
  if (inverse) {
    const bool reciprocal = root.Is(ElementwiseOp::kDiv) && root.operand(0).Number() == 1;
    return reciprocal ? Radicand(root.operand(1).Unshaped(), false) : std::nullopt;
  }
  return root.Is(ElementwiseOp::kSqrt) ? std::optional(root.operand(0).Unshaped()) : std::nullopt;
}

// `x` over `deviation` or, if `inverse`, times it.
std::optional<Match> MatchQuotient(Term x, Term deviation, bool inverse) {
  x = x.Unshaped();
  const int64_t rows = deviation.Unshaped().Unrepeated().count();
  const int64_t size = x.count() / rows;
  const std::optional<Term> root = deviation.Along(rows, size);
  const std::optional<Term> radicand = root ? Radicand(*root, inverse) : std::nullopt;
  if (!radicand) {
    return std::nullopt;
  }
  for (const auto& [variance, addend] : radicand->EitherWay(ElementwiseOp::kAdd)) {
    const std::optional<double> epsilon = addend.Number();
    const std::optional<Term> squares = AveragedBy(variance, size);
    if (!epsilon || !squares || !squares->Is(ElementwiseOp::kMul) ||
        squares->operand(0).Unshaped() != x || squares->operand(1).Unshaped() != x) {
      continue;
    }
    const auto mean = x.Is(ElementwiseOp::kSub) ? x.operand(1).Along(rows, size) : std::nullopt;
    const bool center = mean && AveragedBy(*mean, size) == x.operand(0).Unshaped();
    return Match{center ? x.operand(0) : x, size, {*epsilon, center}};
  }
  return std::nullopt;
}

std::optional<Match> MatchNormalised(Term term) {
  if (term.Is(ElementwiseOp::kDiv)) {
    return MatchQuotient(term.operand(0), term.operand(1), false);
  }
  for (const auto& [x, factor] : term.EitherWay(ElementwiseOp::kMul)) {
    if (std::optional<Match> match = MatchQuotient(x, factor, true)) {
      return match;
    }
  }
  return std::nullopt;
}

// What `inner` matches, perhaps combined by `op` with one row, which goes in `field`.
std::optional<Match> MatchWithRow(Term term, ElementwiseOp op, std::optional<Term> Match::* field,
                                  std::optional<Match> (*inner)(Term)) {
  for (const auto& [first, second] : term.EitherWay(op)) {
    const std::optional<Term> sole = first.Sole();
    std::optional<Match> match = sole ? inner(*sole) : std::nullopt;
    if (const std::optional<Term> row = match ? second.Along(match->size, 1) : std::nullopt) {
      (*match).*field = row;
      return match;
    }
  }
  return inner(term);
}

std::optional<Match> MatchScaled(Term term) {
  return MatchWithRow(term, ElementwiseOp::kMul, &Match::scale, MatchNormalised);
}

}  // namespace

std::optional<Value> RecogniseNorm(Term term) {
  if (term.dtype() != DType::kFloat32 && term.dtype() != DType::kFloat64) {
    return std::nullopt;
  }
  const std::optional<Match> match =
      MatchWithRow(term, ElementwiseOp::kAdd, &Match::bias, MatchScaled);
  if (!match) {
    return std::nullopt;
  }
  const Value rows = Reshape(match->x.copy(), {term.count() / match->size, match->size});
  const auto row_or = [&](const std::optional<Term>& row, double neutral) {
    return row ? Reshape(row->copy(), {match->size})
               : BroadcastTo(ScalarLike(rows, neutral), {match->size});
  };
  const std::array operands = {rows, row_or(match->scale, 1), row_or(match->bias, -0.0)};
  return Reshape(term.builder().Add(match->norm, operands, rows.type()), term.shape());
}

}  // namespace gconv::rewrites
