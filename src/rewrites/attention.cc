// Attention, as exporters spell it out:
//
//   scores  = query @ keyᵀ         either may have been scaled
//   scores  = edit(scores) ...     scales, added and filled masks, tanh and casts, in any order
//   weights = softmax(scores)      perhaps cast, or with NaN replaced by 0
//   result  = weights @ value      perhaps with 0 for the rows that a mask hides whole
//
// It is left alone if anything else reads the scores or the weights, which must then be stored
// anyway, and in f64.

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
  Term product;
  std::vector<ScoreMod> edits;
  std::vector<Term> masks;
};

// One way to read a term as an edit of earlier scores.
struct Reading {
  Term scores;
  ScoreMod edit;
  std::optional<Term> mask;
};

std::vector<Reading> ReadingsOf(Term term) {
  std::vector<Reading> readings;
  if (const auto scaled = term.Scaled()) {
    readings.push_back({scaled->first, {Kind::kScale, scaled->second}});
  }
  if (term.Is(ElementwiseOp::kTanh)) {
    readings.push_back({term.operand(0), {Kind::kTanh}});
  }
  if (term.Is(ElementwiseOp::kCast)) {
    const DType narrow = IsHalfPrecision(term.dtype()) ? term.dtype() : term.operand(0).dtype();
    readings.push_back({term.operand(0), {.kind = Kind::kRound, .dtype = narrow}});
  }
  for (const auto& [scores, mask] : term.EitherWay(ElementwiseOp::kAdd)) {
    readings.push_back({scores, {Kind::kAdd}, mask});
  }
  for (size_t side = 1; side <= 2 && term.Is(ElementwiseOp::kSelect); ++side) {
    if (const std::optional<double> filler = term.operand(side).Number()) {
      const Kind kind = side == 1 ? Kind::kFillWhere : Kind::kFillUnless;
      readings.push_back({term.operand(3 - side), {kind, *filler}, term.operand(0)});
    }
  }
  return readings;
}

std::optional<Scores> MatchScores(Term scores, size_t edits_left) {
  const std::optional<Term> term = scores.Sole();
  if (!term || !FitsF32(term->dtype())) {
    return std::nullopt;
  }
  if (term->As<prim::MatMul>() != nullptr) {
    return Scores{*term};
  }
  if (edits_left == 0) {
    return std::nullopt;
  }
  for (const Reading& reading : ReadingsOf(*term)) {
    if (std::optional<Scores> match = MatchScores(reading.scores, edits_left - 1)) {
      match->edits.push_back(reading.edit);
      if (reading.mask) {
        match->masks.push_back(*reading.mask);
      }
      return match;
    }
  }
  return std::nullopt;
}

// The x of "0 if x is NaN, else x", provided that nothing else reads it.
std::optional<Term> WithoutNanGuard(Term term) {
  if (!term.Is(ElementwiseOp::kSelect) || term.operand(1).Number() != 0) {
    return std::nullopt;
  }
  const Term x = term.operand(2);
  const Term is_nan = term.operand(0);
  if (x.readers() != 3 || !is_nan.Is(ElementwiseOp::kXor) || is_nan.operand(1).Number() != 1) {
    return std::nullopt;
  }
  const Term equal = is_nan.operand(0);
  if (!equal.Is(ElementwiseOp::kEqual) || equal.operand(0) != x || equal.operand(1) != x) {
    return std::nullopt;
  }
  return x.As<prim::Reshape>() != nullptr ? x.operand(0).Sole() : x;
}

// Whether `condition` says, all along each row, that the row of `mask` has nothing above -inf.
bool MarksHiddenRows(Term condition, Term mask) {
  const auto rows_of = [](Term term) {
    return Shape(term.shape().begin(), term.shape().end() - (term.shape().empty() ? 0 : 1));
  };
  const Term marks = condition.Unrepeated();
  const Term source = mask.Unrepeated();
  const Term equal = marks.Unshaped();
  if (rows_of(condition) != rows_of(mask) || rows_of(marks) != rows_of(source) ||
      marks.count() != ElementCount(rows_of(marks)) || !equal.Is(ElementwiseOp::kEqual) ||
      equal.operand(1).Number() != -std::numeric_limits<double>::infinity()) {
    return false;
  }
  const Term peak = equal.operand(0).Unshaped();
  const auto* reduce = peak.As<prim::Reduce>();
  return reduce != nullptr && reduce->kind == prim::Reduction::kMax &&
         peak.operand(0).Unshaped() == source.Unshaped();
}

// An operand of a product, traced back through what a kernel can do as it reads.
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
    const Value value = Reshape(source.copy(), {batch, heads, rows, columns});
    return transposed ? Permute(value, {0, 1, 3, 2}) : value;
  }
};

// Stops at `dtype`, going back through a cast to get there.
Matrices TraceBack(Term operand, DType dtype, bool through_scales) {
  constexpr int kMaxSteps = 6;
  Matrices matrices = {operand.Unshaped(), operand.shape()[1], operand.shape()[2]};
  for (int step = 0; step < kMaxSteps; ++step) {
    const Term term = matrices.source;
    if (const auto scaled = term.Scaled(); scaled && through_scales) {
      matrices.scale *= scaled->second;
      matrices.source = scaled->first.Unshaped();
    } else if (matrices.IsTransposition()) {
      matrices.transposed = !matrices.transposed;
      std::swap(matrices.rows, matrices.columns);
      matrices.source = term.operand(0).Unshaped();
    } else if (term.dtype() != dtype && term.Is(ElementwiseOp::kCast)) {
      matrices.source = term.operand(0).Unshaped();
      return matrices;
    } else {
      break;
    }
  }
  return matrices;
}

// How many of a product's matrices were heads before the batch axes were merged. Splitting them
// the same way again lets strides describe the operands.
int64_t CountHeads(const Scores& scores, Term query) {
  const int64_t matrices = scores.product.shape()[0];
  std::vector<Term> witnesses = scores.masks;
  witnesses.push_back(query);
  for (const Term witness : witnesses) {
    const Shape& shape = witness.shape();
    if (shape.size() >= 4 && matrices % shape[shape.size() - 3] == 0) {
      return shape[shape.size() - 3];
    }
  }
  return matrices;
}

struct Match {
  Scores scores;
  Term product;  // Of the weights and the values.
  MaskedRowGuard guard;
};

std::optional<Match> MatchProduct(Term product) {
  if (product.As<prim::MatMul>() == nullptr) {
    return std::nullopt;
  }
  std::optional<Term> weights = product.operand(0).Sole();
  const auto skip_cast = [&] {
    if (weights && weights->Is(ElementwiseOp::kCast) && IsHalfPrecision(weights->dtype())) {
      weights = weights->operand(0).Sole();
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
  // Room is left for the operands' scale and for a last rounding.
  std::optional<Scores> scores = MatchScores(weights->operand(0), prim::kMaxScoreMods - 2);
  if (!scores || scores->product.node().type != product.operand(0).node().type ||
      weights->shape()[1] != scores->product.shape()[2]) {
    return std::nullopt;
  }
  if (IsHalfPrecision(weights->dtype())) {
    scores->edits.push_back({.kind = Kind::kRound, .dtype = weights->dtype()});
  }
  return Match{*std::move(scores), product,
               unguarded ? MaskedRowGuard::kZeroWeights : MaskedRowGuard::kNone};
}

std::optional<Match> MatchGuarded(Term term) {
  if (!term.Is(ElementwiseOp::kSelect) || term.operand(1).Number() != 0) {
    return MatchProduct(term);
  }
  const std::optional<Term> product = term.operand(2).Sole();
  std::optional<Match> match = product ? MatchProduct(*product) : std::nullopt;
  if (!match || match->guard != MaskedRowGuard::kNone || match->scores.edits.empty() ||
      match->scores.edits.back().kind != Kind::kAdd || term.shape().empty() ||
      term.shape().back() != product->shape()[2] ||
      !MarksHiddenRows(term.operand(0), match->scores.masks.back())) {
    return std::nullopt;
  }
  match->guard = MaskedRowGuard::kZeroMaskedRows;
  return match;
}

// Against a very wide value the two products dwarf the softmax, and a library does them better.
bool IsWorthFusing(const Match& match) {
  constexpr int64_t kWidestValue = 256;
  constexpr int64_t kManyScores = int64_t{1} << 24;
  return match.product.shape()[2] <= kWidestValue || match.scores.product.count() > kManyScores;
}

}  // namespace

std::optional<Value> RecogniseAttention(Term term) {
  // A last cast belongs to the pattern if it undoes the widening of all three operands.
  const bool narrows = term.Is(ElementwiseOp::kCast) && IsHalfPrecision(term.dtype());
  const std::optional<Term> result = narrows ? term.operand(0).Sole() : term;
  std::optional<Match> match = result ? MatchGuarded(*result) : std::nullopt;
  if (!match || !IsWorthFusing(*match) || (narrows && result->dtype() != DType::kFloat32)) {
    return std::nullopt;
  }
  const Scores& scores = match->scores;
  const DType dtype = term.dtype();
  const Matrices query = TraceBack(scores.product.operand(0), dtype, true);
  Matrices key = TraceBack(scores.product.operand(1), dtype, true);
  key.transposed = !key.transposed;
  const Matrices value = TraceBack(match->product.operand(1), dtype, false);
  const double scale = query.scale * key.scale;
  if (query.source.dtype() != dtype || key.source.dtype() != dtype ||
      value.source.dtype() != dtype || !std::isnormal(static_cast<float>(scale))) {
    return std::nullopt;
  }

  prim::Attention attention = {scores.edits, match->guard};
  if (scale != 1) {
    attention.score_mods.insert(attention.score_mods.begin(), {Kind::kScale, scale});
  }
  const int64_t heads = CountHeads(scores, query.source);
  const int64_t batch = scores.product.shape()[0] / heads;
  const auto in_heads = [&](Term product) {
    return Shape{batch, heads, product.shape()[1], product.shape()[2]};
  };
  std::vector operands = {query.InHeads(batch, heads), key.InHeads(batch, heads),
                          value.InHeads(batch, heads)};
  for (const Term mask : scores.masks) {
    operands.push_back(Reshape(mask.copy(), in_heads(scores.product)));
  }
  return Reshape(
      term.builder().Add(std::move(attention), operands, {dtype, in_heads(match->product)}),
      term.shape());
}

}  // namespace gconv::rewrites
