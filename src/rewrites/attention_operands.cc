// Spares attention the reading of keys and values that are repeated, or that no query sees.

#include <algorithm>
#include <array>
#include <map>
#include <tuple>
#include <utility>

#include "base/elements.h"
#include "prim/compute.h"
#include "prim/elementwise.h"
#include "prim/layout.h"
#include "rewrites/causal_masks.h"
#include "rewrites/passes.h"

namespace gconv::rewrites {
namespace {

using prim::ScoreMod;
using prim::expr::Value;

// A key or value, from before each of its heads was repeated.
struct SharedHeads {
  Term source;
  int64_t repeats;
};

SharedHeads FindSharedHeads(Term operand) {
  const Term repeated = operand.StripReshapes();
  const Term source = repeated.StripBroadcast();
  const int64_t repeats = repeated.count() / source.count();
  const Shape& shape = repeated.shape();
  const size_t axis = std::ranges::mismatch(shape, source.shape()).in1 - shape.begin();
  const bool repeats_heads =
      repeats > 1 && shape[axis] == repeats && operand.shape()[1] % repeats == 0 &&
      ElementCount(std::span(shape).subspan(axis + 1)) == operand.shape()[2] * operand.shape()[3];
  return repeats_heads ? SharedHeads{source, repeats} : SharedHeads{operand, 1};
}

// Whether the term is a view of an input that was just written in part.
bool IsKvCache(Term term) {
  const auto strip_views = [](Term view) {
    while (
        prim::IsAnyOf<prim::Reshape, prim::Permute, prim::Slice, prim::Broadcast>(view.node().op)) {
      view = view.operand(0);
    }
    return view;
  };
  const Term written = strip_views(term);
  return written.As<prim::Scatter>() != nullptr &&
         strip_views(written.operand(0)).As<prim::Input>() != nullptr;
}

// Returns the last modification of the scores, if that is a mask which can hide keys.
const ScoreMod* FindHidingMask(const prim::Attention& attention) {
  const auto last =
      std::find_if(attention.score_mods.rbegin(), attention.score_mods.rend(),
                   [](const auto& mod) { return mod.kind != ScoreMod::Kind::kRound; });
  const bool hides = last != attention.score_mods.rend() && last->reads_mask() &&
                     (last->kind == ScoreMod::Kind::kAdd || last->number <= kHidingBias);
  return hides ? &*last : nullptr;
}

// Returns, for each query, one past the last key that the mask does not hide. A query for which
// every key is far down, so that the hidden ones may weigh as much, keeps them all.
Value VisibleLengths(const ScoreMod& mod, Value mask) {
  prim::expr::Builder& builder = mask.builder();
  const Value zero = Scalar(builder, DType::kFloat32, 0);
  const Value filled = ScalarLike(zero, mod.number);
  const Value bias = mod.kind == ScoreMod::Kind::kAdd         ? Cast(mask, DType::kFloat32)
                     : mod.kind == ScoreMod::Kind::kFillWhere ? Select(mask, filled, zero)
                                                              : Select(mask, zero, filled);
  const std::array last_axis = {bias.rank() - 1};
  const int64_t keys = bias.shape().back();
  const Value hidden = Less(bias, ScalarLike(zero, kHidingBias / 2));
  const Value ends = Select(hidden, zero, Cast(Iota(builder, keys), DType::kFloat32) + 1);
  const Value peak = Reduce(bias, prim::Reduction::kMax, last_axis);
  return Cast(Select(Less(ScalarLike(zero, kHidingBias / 4), peak),
                     Reduce(ends, prim::Reduction::kMax, last_axis),
                     ScalarLike(zero, static_cast<double>(keys))),
              DType::kInt64);
}

class AttentionTrimmer {
 public:
  std::optional<Value> operator()(Term term) {
    if (term.As<prim::Attention>() == nullptr) {
      return std::nullopt;
    }
    prim::Attention attention = *term.As<prim::Attention>();
    std::vector<Value> operands = term.RewrittenOperands();
    const std::array shared = {FindSharedHeads(term.operand(1)), FindSharedHeads(term.operand(2))};
    for (size_t i = 0; i < shared.size() && shared[0].repeats == shared[1].repeats; ++i) {
      Shape shape = operands[i + 1].shape();
      shape[1] /= shared[i].repeats;
      operands[i + 1] = Reshape(shared[i].source.rewritten(), shape);
    }
    constexpr int64_t kExactInF32 = int64_t{1} << 24;
    const ScoreMod* mod = FindHidingMask(attention);
    if (mod != nullptr && !attention.has_lengths && IsKvCache(term.operand(1)) &&
        operands[1].shape()[2] <= kExactInF32) {
      operands.push_back(LengthsOf(*mod, term.operand(operands.size() - 1)));
      attention.has_lengths = true;
    } else if (mod != nullptr && !attention.has_lengths) {
      ReplaceCausalMask(attention, mod - attention.score_mods.data(),
                        term.operand(operands.size() - 1), operands);
    }
    return term.builder().Add(std::move(attention), operands, term.node().type);
  }

 private:
  // Has lengths hide what the causal part of the last mask did.
  void ReplaceCausalMask(prim::Attention& attention, ptrdiff_t position, Term mask,
                         std::vector<Value>& operands) {
    const auto mod = attention.score_mods.begin() + position;
    const auto [known, is_new] =
        causal_.try_emplace({mask.StripReshapes().id(), mask.shape(), mod->kind, mod->number});
    if (is_new) {
      known->second = SplitCausalMask(*mod, mask);
    }
    const std::optional<CausalMask>& causal = known->second;
    const bool is_alone = attention.end_of_masks() == prim::Attention::kFirstMask + 1;
    const bool vanishes = causal && !causal->rest && is_alone;
    if (!causal || !(causal->is_absolute || (vanishes && std::ranges::min(causal->lengths) > 0))) {
      return;
    }
    if (vanishes) {
      attention.score_mods.erase(mod);
      operands.pop_back();
    } else {
      const double neutral = mod->kind == ScoreMod::Kind::kFillUnless ? 1 : 0;
      operands.back() = causal->rest.value_or(
          BroadcastTo(Scalar(mask.builder(), mask.dtype(), neutral), mask.shape()));
    }
    const Shape rows(mask.shape().begin(), mask.shape().end() - 1);
    const Array lengths = MakeArray(DType::kInt64, {rows.back()}, causal->lengths);
    operands.push_back(BroadcastTo(mask.builder().Constant(lengths), rows));
    attention.has_lengths = true;
  }

  // Layers that share a mask share its lengths.
  Value LengthsOf(const ScoreMod& mod, Term mask) {
    const Term repeated = mask.StripReshapes();
    const bool has_keys_last = !repeated.shape().empty() &&
                               repeated.StripBroadcast().shape().back() == mask.shape().back();
    const Term whole = has_keys_last ? repeated : mask;
    const Term source = has_keys_last ? repeated.StripBroadcast() : mask;
    const std::tuple key(source.id(), mod.kind, mod.number);
    if (!lengths_.contains(key)) {
      lengths_.emplace(key, VisibleLengths(mod, source.rewritten()));
    }
    Shape rows = whole.shape();
    rows.back() = 1;
    return Reshape(BroadcastTo(lengths_.at(key), rows),
                   {mask.shape().begin(), mask.shape().end() - 1});
  }

  std::map<std::tuple<prim::NodeId, ScoreMod::Kind, double>, Value> lengths_;
  std::map<std::tuple<prim::NodeId, Shape, ScoreMod::Kind, double>, std::optional<CausalMask>>
      causal_;
};

}  // namespace

prim::Graph TrimAttention(prim::Graph graph) {
  const auto attends = [](const prim::Node& node) {
    return prim::IsAnyOf<prim::Attention>(node.op);
  };
  if (std::ranges::none_of(graph.nodes, attends)) {
    return graph;
  }
  return GraphRewriter(graph).Run(AttentionTrimmer());
}

}  // namespace gconv::rewrites
