#include "rewrites/causal_masks.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/elements.h"
#include "prim/elementwise.h"

namespace gconv::rewrites {
namespace {

using prim::ElementwiseOp;
using prim::expr::Value;

// What a term's elements mean.
enum class Polarity : uint8_t { kTrueShows, kTrueHides, kBias };

// Each term that it looks at is, in row-major order, some matrices of [queries, keys].
class MaskSplitter {
 public:
  MaskSplitter(int64_t queries, int64_t keys) : queries_(queries), keys_(keys) {}

  std::optional<CausalMask> Split(Term term, Polarity polarity) {
    if (steps_left_-- <= 0 || term.count() % (queries_ * keys_) != 0) {
      return std::nullopt;
    }
    if (term.As<prim::Constant>() != nullptr) {
      return SplitConstant(term, polarity);
    }
    if (term.Is(ElementwiseOp::kLess) || term.Is(ElementwiseOp::kLessEqual)) {
      return SplitComparison(term, polarity);
    }
    if (term.As<prim::Reshape>() != nullptr || RepeatsMatrices(term) ||
        (term.Is(ElementwiseOp::kCast) && KeepsMeaning(term))) {
      return Through(term, 0, polarity);
    }
    if (polarity == Polarity::kBias) {
      return term.Is(ElementwiseOp::kSelect) ? SplitSelection(term) : std::nullopt;
    }
    const bool shows = polarity == Polarity::kTrueShows;
    if (term.Is(ElementwiseOp::kXor) && term.operand(1).AsScalar() == 1) {
      return Through(term, 0, shows ? Polarity::kTrueHides : Polarity::kTrueShows);
    }
    for (size_t side = 0; side < 2 && term.Is(shows ? ElementwiseOp::kAnd : ElementwiseOp::kOr);
         ++side) {
      if (std::optional<CausalMask> mask = Through(term, side, polarity)) {
        return Or(*std::move(mask), term.operand(1 - side), shows ? 1 : 0);
      }
    }
    return std::nullopt;
  }

 private:
  // Splits one operand, and applies the term's op to what is left of it.
  std::optional<CausalMask> Through(Term term, size_t side, Polarity polarity) {
    std::optional<CausalMask> mask = Split(term.operand(side), polarity);
    if (mask && mask->rest) {
      std::vector<Value> operands = term.RewrittenOperands();
      operands[side] = *mask->rest;
      mask->rest = term.builder().Copy(term.node(), operands);
    }
    return mask;
  }

  // Where nothing is left of one operand, the other remains.
  static CausalMask Or(CausalMask mask, Term other, double neutral) {
    if (!mask.rest && other.AsScalar() != neutral) {
      mask.rest = other.rewritten();
    }
    return mask;
  }

  bool RepeatsMatrices(Term term) const {
    if (term.As<prim::Broadcast>() == nullptr) {
      return false;
    }
    const Shape& source = term.operand(0).shape();
    const auto same = std::mismatch(source.rbegin(), source.rend(), term.shape().rbegin()).first;
    return ElementCount(Shape(source.rbegin(), same)) % (queries_ * keys_) == 0;
  }

  // f16 has no finite number that hides, and a cast to it could make one infinite.
  static bool KeepsMeaning(Term cast) {
    return IsFloat(cast.operand(0).dtype()) && IsFloat(cast.dtype()) &&
           cast.dtype() != DType::kFloat16;
  }

  std::optional<CausalMask> SplitSelection(Term term) {
    for (const size_t side : {1, 2}) {
      const std::optional<double> bias = term.operand(side).AsScalar();
      const Polarity polarity = side == 1 ? Polarity::kTrueHides : Polarity::kTrueShows;
      if (auto mask = bias && *bias <= kHidingBias ? Through(term, 0, polarity) : std::nullopt) {
        mask->is_absolute = std::isinf(*bias);
        return Or(*std::move(mask), term.operand(3 - side), 0);
      }
    }
    return std::nullopt;
  }

  // `shows(query, key)` must be true up to some key, and false from there on.
  template <typename Shows>
  CausalMask Search(const Shows& shows) const {
    CausalMask mask;
    for (int64_t query = 0; query < queries_; ++query) {
      int64_t low = 0;
      for (int64_t high = keys_; low < high;) {
        const int64_t middle = (low + high) / 2;
        shows(query, middle) ? low = middle + 1 : high = middle;
      }
      mask.lengths.push_back(low);
    }
    return mask;
  }

  std::optional<CausalMask> SplitComparison(Term term, Polarity polarity) const {
    const auto positions = [](std::optional<Term> vector) {
      const auto* constant = vector ? vector->As<prim::Constant>() : nullptr;
      return constant != nullptr && KindOf(constant->value.dtype) == DTypeKind::kSigned
                 ? ToVector<int64_t>(constant->value)
                 : std::vector<int64_t>();
    };
    // The keys that are seen come first.
    const bool shows = polarity == Polarity::kTrueShows;
    const auto keys = positions(term.operand(shows ? 0 : 1).AsBroadcastVector(keys_, 1));
    const auto queries = positions(term.operand(shows ? 1 : 0).AsBroadcastVector(queries_, keys_));
    if (keys.empty() || queries.empty() || !std::ranges::is_sorted(keys)) {
      return std::nullopt;
    }
    const bool shows_equal = term.Is(ElementwiseOp::kLessEqual) == shows;
    return Search([&](int64_t query, int64_t key) {
      return keys[key] < queries[query] || (shows_equal && keys[key] == queries[query]);
    });
  }

  std::optional<CausalMask> SplitConstant(Term term, Polarity polarity) const {
    constexpr int64_t kMostElements = int64_t{1} << 22;
    if (term.count() > kMostElements) {
      return std::nullopt;
    }
    const std::vector<double> values = ToVector<double>(term.As<prim::Constant>()->value);
    const auto is_shown = [&](double x) { return (x != 0) == (polarity == Polarity::kTrueShows); };
    CausalMask mask =
        Search([&](int64_t query, int64_t key) { return is_shown(values[query * keys_ + key]); });
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const bool should_show = i % keys_ < mask.lengths[i / keys_ % queries_];
      const bool is_bias = polarity == Polarity::kBias && !should_show;
      if (is_bias ? !(values[i] <= kHidingBias) : is_shown(values[i]) != should_show) {
        return std::nullopt;
      }
      mask.is_absolute = mask.is_absolute && (!is_bias || std::isinf(values[i]));
    }
    return mask;
  }

  int64_t queries_;
  int64_t keys_;
  int steps_left_ = 64;
};

}  // namespace

std::optional<CausalMask> SplitCausalMask(const prim::ScoreMod& mod, Term mask) {
  using enum prim::ScoreMod::Kind;
  const Shape& shape = mask.shape();
  const Polarity polarity = mod.kind == kAdd         ? Polarity::kBias
                            : mod.kind == kFillWhere ? Polarity::kTrueHides
                                                     : Polarity::kTrueShows;
  std::optional<CausalMask> split =
      MaskSplitter(shape[shape.size() - 2], shape.back()).Split(mask, polarity);
  if (!split || std::ranges::min(split->lengths) == shape.back()) {
    return std::nullopt;
  }
  split->is_absolute = split->is_absolute && (mod.kind == kAdd || std::isinf(mod.number));
  return split;
}

}  // namespace gconv::rewrites
