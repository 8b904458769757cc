// Recognises attention in the decomposed form that exporters write:
//
//   scores  = query @ keyᵀ         either may have been scaled
//   scores  = modify(scores) ...   scales, added and filled masks, tanh and casts, in any order
//   weights = softmax(scores)      perhaps cast, or with NaN replaced by 0
//   result  = weights @ value      perhaps with 0 for fully masked rows
//
// The pattern is not fused in f64, or if anything else uses the scores or the weights, which must
// then be stored anyway.

#include <algorithm>
#include <cmath>
#include <limits>

#include "prim/elementwise.h"
#include "prim/layout.h"
#include "rewrites/passes.h"

namespace gconv::rewrites {
namespace {

using prim::ElementwiseOp;
using prim::MaskedRowGuard;
using prim::ScoreMod;
using prim::expr::IsHalfPrecision;
using prim::expr::Value;
using Kind = ScoreMod::Kind;

bool FitsF32(DType dtype) {
  return dtype == DType::kFloat32 || IsHalfPrecision(dtype);
}

struct Scores {
  Term matmul;
  std::vector<ScoreMod> mods;
  std::vector<Term> masks;
};

// One way to interpret a term as a modification of earlier scores.
struct ScoreModMatch {
  Term scores;
  ScoreMod mod;
  std::optional<Term> mask;
};

std::vector<ScoreModMatch> MatchScoreMods(Term term) {
  std::vector<ScoreModMatch> candidates;
  if (const auto scaled = term.AsScaled()) {
    candidates.push_back({scaled->first, {Kind::kScale, scaled->second}});
  }
  if (term.Is(ElementwiseOp::kTanh)) {
    candidates.push_back({term.operand(0), {Kind::kTanh}});
  }
  if (term.Is(ElementwiseOp::kCast)) {
    const DType half = IsHalfPrecision(term.dtype()) ? term.dtype() : term.operand(0).dtype();
    candidates.push_back({term.operand(0), {.kind = Kind::kRound, .dtype = half}});
  }
  for (const auto& [scores, mask] : term.CommutedOperands(ElementwiseOp::kAdd)) {
    candidates.push_back({scores, {Kind::kAdd}, mask});
  }
  for (size_t side = 1; side <= 2 && term.Is(ElementwiseOp::kSelect); ++side) {
    if (const std::optional<double> filler = term.operand(side).AsScalar()) {
      const Kind kind = side == 1 ? Kind::kFillWhere : Kind::kFillUnless;
      candidates.push_back({term.operand(3 - side), {kind, *filler}, term.operand(0)});
    }
  }
  return candidates;
}

std::optional<Scores> MatchScores(Term scores, size_t mods_left) {
  const std::optional<Term> term = scores.IfSingleUse();
  if (!term || !FitsF32(term->dtype())) {
    return std::nullopt;
  }
  if (term->As<prim::MatMul>() != nullptr) {
    return Scores{*term};
  }
  if (mods_left == 0) {
    return std::nullopt;
  }
  for (const ScoreModMatch& candidate : MatchScoreMods(*term)) {
    if (std::optional<Scores> match = MatchScores(candidate.scores, mods_left - 1)) {
      match->mods.push_back(candidate.mod);
      if (candidate.mask) {
        match->masks.push_back(*candidate.mask);
      }
      return match;
    }
  }
  return std::nullopt;
}

// Matches "0 if x is NaN, else x" and returns x, provided that nothing else uses x.
std::optional<Term> WithoutNanGuard(Term term) {
  if (!term.Is(ElementwiseOp::kSelect) || term.operand(1).AsScalar() != 0) {
    return std::nullopt;
  }
  const Term x = term.operand(2);
  const Term is_nan = term.operand(0);
  if (x.use_count() != 3 || !is_nan.Is(ElementwiseOp::kXor) || is_nan.operand(1).AsScalar() != 1) {
    return std::nullopt;
  }
  const Term equal = is_nan.operand(0);
  if (!equal.Is(ElementwiseOp::kEqual) || equal.operand(0) != x || equal.operand(1) != x) {
    return std::nullopt;
  }
  return x.As<prim::Reshape>() != nullptr ? x.operand(0).IfSingleUse() : x;
}

// Whether `condition` is true across exactly those rows in which `mask` is all -inf.
bool MarksMaskedRows(Term condition, Term mask) {
  const auto rows_of = [](Term term) {
    return Shape(term.shape().begin(), term.shape().end() - (term.shape().empty() ? 0 : 1));
  };
  const Term marks = condition.StripBroadcast();
  const Term source = mask.StripBroadcast();
  const Term equal = marks.StripReshapes();
  if (rows_of(condition) != rows_of(mask) || rows_of(marks) != rows_of(source) ||
      marks.count() != ElementCount(rows_of(marks)) || !equal.Is(ElementwiseOp::kEqual) ||
      equal.operand(1).AsScalar() != -std::numeric_limits<double>::infinity()) {
    return false;
  }
  const Term peak = equal.operand(0).StripReshapes();
  const auto* reduce = peak.As<prim::Reduce>();
  return reduce != nullptr && reduce->kind == prim::Reduction::kMax &&
         peak.operand(0).StripReshapes() == source.StripReshapes();
}

// An operand of a matmul, traced back through the ops that the attention kernel can absorb.
struct Matrices {
  Term source;
  int64_t rows;  // Of the source, as are the columns.
  int64_t columns;
  bool transposed = false;
  double scale = 1;

  bool IsTransposition() const {
    const auto* permute = source.As<prim::Permute>();
    if (permute == nullptr) {
      return false;
    }
    const size_t rank = permute->order.size();
    Shape swapped = prim::expr::FirstAxes(rank);
    std::swap(swapped[rank - 2], swapped[rank - 1]);
    return permute->order == swapped && source.shape()[rank - 2] == rows &&
           source.shape()[rank - 1] == columns;
  }

  Value InHeads(int64_t batch, int64_t heads) const {
    const Value value = Reshape(source.rewritten(), {batch, heads, rows, columns});
    return transposed ? Permute(value, {0, 1, 3, 2}) : value;
  }
};

// Traces an operand back to a source of this dtype, through at most one cast.
Matrices TraceBack(Term operand, DType dtype, bool through_scales) {
  constexpr int kMaxSteps = 6;
  Matrices matrices = {operand.StripReshapes(), operand.shape()[1], operand.shape()[2]};
  for (int step = 0; step < kMaxSteps; ++step) {
    const Term term = matrices.source;
    if (const auto scaled = term.AsScaled(); scaled && through_scales) {
      matrices.scale *= scaled->second;
      matrices.source = scaled->first.StripReshapes();
    } else if (matrices.IsTransposition()) {
      matrices.transposed = !matrices.transposed;
      std::swap(matrices.rows, matrices.columns);
      matrices.source = term.operand(0).StripReshapes();
    } else if (term.dtype() != dtype && term.Is(ElementwiseOp::kCast)) {
      matrices.source = term.operand(0).StripReshapes();
      return matrices;
    } else {
      break;
    }
  }
  return matrices;
}

// Guesses the number of heads from before the batch axes were merged. Splitting the batch in the
// same way again lets strides describe the operands without a copy.
int64_t CountHeads(const Scores& scores, Term query) {
  const int64_t matrices = scores.matmul.shape()[0];
  std::vector<Term> hints = scores.masks;
  hints.push_back(query);
  for (const Term hint : hints) {
    const Shape& shape = hint.shape();
    if (shape.size() >= 4 && matrices % shape[shape.size() - 3] == 0) {
      return shape[shape.size() - 3];
    }
  }
  return matrices;
}

struct AttentionMatch {
  Scores scores;
  Term matmul;  // Of the weights and the values.
  MaskedRowGuard guard;
};

std::optional<AttentionMatch> MatchValueMatMul(Term matmul) {
  if (matmul.As<prim::MatMul>() == nullptr) {
    return std::nullopt;
  }
  std::optional<Term> weights = matmul.operand(0).IfSingleUse();
  const auto skip_cast = [&] {
    if (weights && weights->Is(ElementwiseOp::kCast) && IsHalfPrecision(weights->dtype())) {
      weights = weights->operand(0).IfSingleUse();
    }
  };
  skip_cast();
  const std::optional<Term> unguarded = weights ? WithoutNanGuard(*weights) : std::nullopt;
  if (unguarded) {
    weights = unguarded;
    skip_cast();
  }
  const auto* softmax = weights ? weights->As<prim::Softmax>() : nullptr;
  if (softmax == nullptr || softmax->log) {
    return std::nullopt;
  }
  // Two modifications are reserved, for the operands' scale and for a final rounding.
  std::optional<Scores> scores = MatchScores(weights->operand(0), prim::kMaxScoreMods - 2);
  if (!scores || scores->matmul.node().type != matmul.operand(0).node().type ||
      weights->shape()[1] != scores->matmul.shape()[2]) {
    return std::nullopt;
  }
  if (IsHalfPrecision(weights->dtype())) {
    scores->mods.push_back({.kind = Kind::kRound, .dtype = weights->dtype()});
  }
  return AttentionMatch{*std::move(scores), matmul,
                        unguarded ? MaskedRowGuard::kZeroWeights : MaskedRowGuard::kNone};
}

std::optional<AttentionMatch> MatchGuarded(Term term) {
  if (!term.Is(ElementwiseOp::kSelect) || term.operand(1).AsScalar() != 0) {
    return MatchValueMatMul(term);
  }
  const std::optional<Term> matmul = term.operand(2).IfSingleUse();
  std::optional<AttentionMatch> match = matmul ? MatchValueMatMul(*matmul) : std::nullopt;
  if (!match || match->guard != MaskedRowGuard::kNone || match->scores.mods.empty() ||
      match->scores.mods.back().kind != Kind::kAdd || term.shape().empty() ||
      term.shape().back() != matmul->shape()[2] ||
      !MarksMaskedRows(term.operand(0), match->scores.masks.back())) {
    return std::nullopt;
  }
  match->guard = MaskedRowGuard::kZeroMaskedRows;
  return match;
}

// If the value is very wide, the two matmuls dominate, and a BLAS computes them faster.
bool IsWorthFusing(const AttentionMatch& match) {
  constexpr int64_t kWidestValue = 256;
  constexpr int64_t kManyScores = int64_t{1} << 24;
  return match.matmul.shape()[2] <= kWidestValue || match.scores.matmul.count() > kManyScores;
}

}  // namespace

std::optional<Value> RecogniseAttention(Term term) {
  // A final cast belongs to the pattern if it undoes the upcast of all three operands.
  const bool downcasts = term.Is(ElementwiseOp::kCast) && IsHalfPrecision(term.dtype());
  const std::optional<Term> result = downcasts ? term.operand(0).IfSingleUse() : term;
  std::optional<AttentionMatch> match = result ? MatchGuarded(*result) : std::nullopt;
  if (!match || !IsWorthFusing(*match) || (downcasts && result->dtype() != DType::kFloat32)) {
    return std::nullopt;
  }
  const Scores& scores = match->scores;
  const DType dtype = term.dtype();
  const Matrices query = TraceBack(scores.matmul.operand(0), dtype, true);
  Matrices key = TraceBack(scores.matmul.operand(1), dtype, true);
  key.transposed = !key.transposed;
  const Matrices value = TraceBack(match->matmul.operand(1), dtype, false);
  const double scale = query.scale * key.scale;
  if (query.source.dtype() != dtype || key.source.dtype() != dtype ||
      value.source.dtype() != dtype || !std::isnormal(static_cast<float>(scale))) {
    return std::nullopt;
  }

  prim::Attention attention = {scores.mods, match->guard};
  if (scale != 1) {
    attention.score_mods.insert(attention.score_mods.begin(), {Kind::kScale, scale});
  }
  const int64_t heads = CountHeads(scores, query.source);
  const int64_t batch = scores.matmul.shape()[0] / heads;
  const auto in_heads = [&](Term matmul) {
    return Shape{batch, heads, matmul.shape()[1], matmul.shape()[2]};
  };
  std::vector operands = {query.InHeads(batch, heads), key.InHeads(batch, heads),
                          value.InHeads(batch, heads)};
  for (const Term mask : scores.masks) {
    operands.push_back(Reshape(mask.rewritten(), in_heads(scores.matmul)));
  }
  return Reshape(
      term.builder().Add(std::move(attention), operands, {dtype, in_heads(match->matmul)}),
      term.shape());
}

}  // namespace gconv::rewrites
