// How each operator is kept from reading the padding of its inputs. Any other is Unpaddable.

#include <algorithm>
#include <map>
#include <utility>

#include "base/ranges.h"
#include "prim/interpreter.h"
#include "trace/padding/padded_node.h"
#include "trace/rules/attention.h"
#include "trace/rules/growing_cache.h"
#include "trace/rules/idioms.h"

namespace gconv::trace {
namespace {

using Values = std::vector<Value>;

void RequirePaddable(bool condition) {
  if (!condition) {
    throw Unpaddable{};
  }
}

bool IsPadded(const PaddedNode& node, size_t input) {
  return !node.PaddingOf(input).axes.empty();
}

Values ByElement(PaddedNode& node) {
  return node.RunPadded();
}

Values MoveElements(PaddedNode& node) {
  return node.RunPadded(node.PaddingOf(0).zeros);
}

// The padding of an integer divisor may be 0.
Values Divide(PaddedNode& node) {
  node.Replace(1, node.tracker().Filled(node.tracker().TrueValue(node.call().Input(1)),
                                        ScalarLike(node.call().Input(1), 1)));
  return node.RunPadded();
}

// Exporters turn attention weights of NaN into 0 so.
Values Where(PaddedNode& node) {
  const Value chosen = node.call().Input(1);
  const bool is_zero = chosen.count() == 1 && chosen.builder().IsConstant(chosen) &&
                       !node.tracker().IsLength(chosen) &&
                       ToVector<double>(chosen.builder().Fold(chosen))[0] == 0;
  return node.RunPadded(is_zero && node.PaddingOf(2).zeros);
}

// A padded axis must be neither merged nor split.
Values KeepAxes(PaddedNode& node) {
  const auto places = [&](Value x) {
    return MapTo<std::pair<int64_t, int64_t>>(node.tracker().PaddingOf(x).axes, [&](size_t axis) {
      return std::pair(ElementCount(std::span(x.shape()).first(axis)), x.shape()[axis]);
    });
  };
  Values results = MoveElements(node);
  RequirePaddable(places(node.call().Input(0)) == places(results[0]));
  return results;
}

Values SplitOtherAxis(PaddedNode& node) {
  const size_t axis = Axis(node.call().Int("axis", 0), node.call().Input(0).rank());
  RequirePaddable(!node.PaddingOf(0).contains(axis));
  return MoveElements(node);
}

Values CountUp(PaddedNode& node) {
  RequirePaddable(node.call().KnownInts(2) == Shape{1});
  const Value start = node.call().Input(0);
  const Value shift = Reshape(node.tracker().TrueValue(start) - start, {});
  return {node.Mark(node.RunReplaced()[0] + shift, node.RunShortest()[0], false)};
}

// The first position that a Slice takes on each axis of its input.
Shape StartsOf(Call& call, const PaddedAxes& padding) {
  const Shape& shape = call.Input(0).shape();
  const Shape given = Required(call.IntsOrInput("starts", 10, 1), "starts");
  const auto axes = Axes(
      call.IntsOrInput("axes", 10, 3).value_or(prim::expr::FirstAxes(given.size())), shape.size());
  const Shape steps = call.Optional(4) ? call.KnownInts(4) : Shape(given.size(), 1);
  Shape starts(shape.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    RequirePaddable(steps[i] == 1 || !padding.contains(axes[i]));
    const int64_t size = shape[axes[i]];
    starts[axes[i]] = std::clamp<int64_t>(given[i] < 0 ? given[i] + size : given[i], 0, size);
  }
  return starts;
}

void RequireUnitSteps(Call& call) {
  const Shape steps = call.Optional(4) ? call.KnownInts(4) : Shape();
  RequirePaddable(steps == Shape(steps.size(), 1));
}

// A bound that is a length must follow the slack exactly, and must not come to count from the end.
void RequirePlainBounds(PaddedNode& node, size_t input) {
  if (node.call().Optional(input) && node.tracker().IsLength(node.call().Input(input))) {
    const auto is_plain = [&](int64_t longest, int64_t shortest) {
      return longest == shortest ||
             (shortest >= 0 && longest - shortest == node.tracker().max_slack());
    };
    RequirePaddable(std::ranges::equal(node.call().KnownInts(input),
                                       node.shortest_call().KnownInts(input), is_plain));
    RequireUnitSteps(node.call());
  }
}

// A slice whose start follows the length becomes a gather.
Values SliceAtLength(PaddedNode& node) {
  RequirePlainBounds(node, 1);
  RequirePlainBounds(node, 2);
  const Value shortest = node.RunShortest()[0];
  const Value longest = node.RunReplaced()[0];
  const PaddedAxes padding = node.PaddingOf(0);
  const Shape starts = StartsOf(node.call(), padding);
  const Shape earliest = StartsOf(node.shortest_call(), padding);
  Value x = node.tracker().TrueValue(node.call().Input(0));
  if (starts == earliest) {
    const auto is_whole = [&](size_t axis) { return longest.shape()[axis] == x.shape()[axis]; };
    return {
        node.Mark(longest, shortest, padding.zeros && std::ranges::all_of(padding.axes, is_whole))};
  }
  RequireUnitSteps(node.call());
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t size = longest.shape()[axis];
    if (starts[axis] == earliest[axis]) {
      x = Slice(x, axis, starts[axis], size);
    } else {
      RequirePaddable(starts[axis] - earliest[axis] == node.tracker().max_slack());
      const Value start = Integer(x.builder(), starts[axis]) - node.tracker().slack();
      x = Take(x, Iota(x.builder(), size) + start, axis);
    }
  }
  return {node.Mark(x, shortest, false)};
}

// Writes `fresh` over the start of the padding. In a cache that has room for it, nothing is copied.
Value AppendToPadded(const PaddingTracker& tracker, Value past, Value fresh, size_t axis) {
  const int64_t count = fresh.shape()[axis];
  const auto* cache = past.builder().NoteOn<GrowingCache>(past);
  const bool has_room =
      cache != nullptr && cache->buffer.shape()[axis] == past.shape()[axis] + count;
  return WriteAlong(has_room ? cache->buffer : PadWithZeros(past, axis, 0, count), fresh,
                    Iota(past.builder(), count) + tracker.TrueSize(past, axis), axis);
}

Values Concatenate(PaddedNode& node) {
  const Values parts = node.call().Inputs();
  const size_t axis = Axis(node.call().Int("axis"), parts[0].rank());
  const auto is_padded_along = [&](Value x) { return node.tracker().PaddingOf(x).contains(axis); };
  if (std::none_of(parts.begin(), parts.end() - 1, is_padded_along)) {
    return node.RunPadded();
  }
  RequirePaddable(std::none_of(parts.begin() + 1, parts.end(), is_padded_along));
  const Value shortest = node.RunShortest()[0];
  const auto rest = MapTo<Value>(std::span(parts).subspan(1),
                                 [&](Value x) { return node.tracker().TrueValue(x); });
  const Value joined =
      AppendToPadded(node.tracker(), parts[0], prim::expr::Concat(rest, axis), axis);
  return {node.Mark(joined, shortest, node.PaddingOf(0).zeros)};
}

void FillPadding(PaddedNode& node, size_t input, double filler) {
  const Value x = node.call().Input(input);
  node.Replace(input, node.tracker().Filled(x, ScalarLike(x, filler)));
}

Values Multiply(PaddedNode& node) {
  const size_t rank = node.call().Input(0).rank();
  for (size_t input = 0; input < 2 && node.PaddingOf(0).contains(rank - 1); ++input) {
    if (!node.PaddingOf(input).zeros) {
      FillPadding(node, input, 0);
    }
  }
  return node.RunPadded();
}

Values Normalize(PaddedNode& node) {
  const size_t last = node.call().Input(0).rank() - 1;
  const int64_t fallback = node.call().opset() >= 13 ? -1 : 1;
  RequirePaddable(Axis(node.call().Int("axis", fallback), last + 1) == last);
  const bool reads_padding = node.PaddingOf(0).contains(last);
  if (reads_padding) {
    FillPadding(node, 0, -kInfinity);
  }
  return node.RunPadded(reads_padding);
}

template <Reduction Kind>
Values ReducePadded(PaddedNode& node) {
  const Value x = node.call().Input(0);
  node.Replace(0,
               node.tracker().Filled(x, x.builder().Constant(prim::IdentityOf(Kind, x.dtype()))));
  return node.RunPadded();
}

Values SumForwards(PaddedNode& node) {
  RequirePaddable(!node.call().Flag("reverse"));
  return node.RunPadded();
}

// Checks the indices against the true sizes, and counts negative ones from the true end.
Values GatherTrue(PaddedNode& node, Value sizes) {
  const Value indices = node.call().Input(1);
  const PaddingTracker& tracker = node.tracker();
  const Value safe = tracker.Filled(tracker.TrueValue(indices), ScalarLike(indices, 0));
  node.Replace(1, Apply(ElementwiseOp::kIndex, {Cast(safe, DType::kInt64), sizes}));
  return node.RunPadded();
}

Values GatherAlongAxis(PaddedNode& node) {
  const Value x = node.call().Input(0);
  return GatherTrue(node, node.tracker().TrueSize(x, Axis(node.call().Int("axis", 0), x.rank())));
}

Values GatherPoints(PaddedNode& node) {
  const Value x = node.call().Input(0);
  const Value indices = node.call().Input(1);
  RequirePaddable(node.call().Int("batch_dims", 0) == 0 && indices.rank() > 0 &&
                  std::cmp_less_equal(indices.shape().back(), x.rank()) && indices.count() > 0);
  const auto sizes = MapTo<Value>(AxesFrom(0, indices.shape().back()), [&](size_t axis) {
    return Reshape(node.tracker().TrueSize(x, axis), {1});
  });
  return GatherTrue(node, prim::expr::Concat(sizes, 0));
}

// ONNX's Attention is given the whole cache, and the number of keys that count.
Values Attend(PaddedNode& node) {
  enum : size_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };
  constexpr size_t kLengthAxis = 2;
  Call& call = node.call();
  const Values shortest = node.RunShortest();
  const bool has_past = call.Optional(kPastKey).has_value();
  const size_t first = has_past ? kPastKey : kKey;
  const Value query = call.Input(kQuery);
  RequirePaddable(!IsPadded(node, kQuery) && !call.Optional(kKeyCounts) && !call.HasOutput(3) &&
                  (has_past || !call.Flag("is_causal")));
  Value count = node.tracker().TrueSize(call.Input(first), kLengthAxis);
  for (size_t i = 0; i < 2; ++i) {
    RequirePaddable(node.PaddingOf(first + i) == PaddedAxes{{kLengthAxis}, true} &&
                    call.Input(first + i).rank() == 4);
    if (has_past) {
      const Value fresh = SplitHeads(call.Input(kKey + i), call.Int("kv_num_heads", 0));
      const int64_t queries = query.shape()[query.rank() - 2];
      RequirePaddable(!IsPadded(node, kKey + i) && fresh.shape()[kLengthAxis] == queries);
      node.Replace(kKey + i,
                   AppendToPadded(node.tracker(), call.Input(first + i), fresh, kLengthAxis));
      node.Replace(first + i, std::nullopt);
      count = i == 0 ? count + IntegerLike(count, queries) : count;
    }
  }
  if (const std::optional<Value> mask = call.Optional(kMask)) {
    // A short mask is taken to hide the keys past its end, which the padding would move.
    const bool is_whole =
        mask->rank() > 0 && node.PaddingOf(kMask).contains(mask->rank() - 1) &&
        node.shortest_call().Input(kMask).shape().back() == shortest[1].shape()[kLengthAxis];
    RequirePaddable(is_whole || !IsPadded(node, kMask));
  }
  node.Replace(kKeyCounts, BroadcastTo(count, {query.shape()[0]}));
  Values results = node.RunReplaced();
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = node.Mark(results[i], shortest[i], i > 0);
  }
  return results;
}

// The rule itself writes into a growing cache.
Values AttendInGroups(PaddedNode& node) {
  enum : size_t { kPastKey = 3, kPastValue, kBias = 10 };
  const PaddedAxes cache_padding = {{2}, true};
  for (size_t input = 0; input < node.inputs().size(); ++input) {
    RequirePaddable(!IsPadded(node, input) || input == kPastKey || input == kPastValue ||
                    (input == kBias && node.PaddingOf(input).axes == std::vector<size_t>{3}));
  }
  for (const size_t input : {kPastKey, kPastValue}) {
    const Value past = node.call().Input(input);
    const auto* cache = past.builder().NoteOn<GrowingCache>(past);
    RequirePaddable(cache != nullptr && node.PaddingOf(input) == cache_padding &&
                    cache->buffer.shape()[2] ==
                        past.shape()[2] + node.call().Input(0).shape().at(1));
  }
  Values results = node.RunReplaced();
  for (size_t i = 1; i < results.size(); ++i) {
    results[i] = node.tracker().MarkPadded(results[i], cache_padding);
  }
  return results;
}

using PaddedRule = Values (*)(PaddedNode& node);

std::map<std::string_view, PaddedRule> ListPaddedRules() {
  std::map<std::string_view, PaddedRule> rules = {
      {"Attention", Attend},
      {"Cast", MoveElements},
      {"Concat", Concatenate},
      {"CumSum", SumForwards},
      {"Div", Divide},
      {"Expand", MoveElements},
      {"Flatten", KeepAxes},
      {"Gather", GatherAlongAxis},
      {"GatherND", GatherPoints},
      {"Identity", MoveElements},
      {"MatMul", Multiply},
      {"Mod", Divide},
      {"Range", CountUp},
      {"ReduceMax", ReducePadded<Reduction::kMax>},
      {"ReduceMin", ReducePadded<Reduction::kMin>},
      {"ReduceSum", ReducePadded<Reduction::kSum>},
      {"Reshape", KeepAxes},
      {"Slice", SliceAtLength},
      {"Softmax", Normalize},
      {"Split", SplitOtherAxis},
      {"Squeeze", KeepAxes},
      {"Transpose", MoveElements},
      {"Unsqueeze", KeepAxes},
      {"Where", Where},
  };
  for (const std::string_view name : {"Abs",        "Add",
                                      "And",        "BitwiseAnd",
                                      "BitwiseNot", "BitwiseOr",
                                      "CastLike",   "Ceil",
                                      "Clip",       "ConstantOfShape",
                                      "Cos",        "Equal",
                                      "Exp",        "Floor",
                                      "Greater",    "GreaterOrEqual",
                                      "IsInf",      "IsNaN",
                                      "Less",       "LessOrEqual",
                                      "Log",        "Max",
                                      "Min",        "Mul",
                                      "Neg",        "Not",
                                      "Or",         "Pow",
                                      "Reciprocal", "Sigmoid",
                                      "Sign",       "Sin",
                                      "Sqrt",       "Sub",
                                      "Tanh",       "Trilu",
                                      "Xor"}) {
    rules.emplace(name, ByElement);
  }
  return rules;
}

}  // namespace

std::vector<Value> TracePadded(PaddedNode& node) {
  bool depends_on_padding = false;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const std::optional<Value> input = node.inputs()[i];
    depends_on_padding = depends_on_padding || IsPadded(node, i) ||
                         (input && node.GivesSizes(i) && node.tracker().IsLength(*input));
  }
  if (!depends_on_padding) {
    return node.RunReplaced();
  }
  if (node.name() == "GroupQueryAttention") {
    return AttendInGroups(node);
  }
  static const std::map<std::string_view, PaddedRule> rules = ListPaddedRules();
  const auto rule = rules.find(node.name());
  RequirePaddable(node.op().domain == ir::kOnnxDomain && rule != rules.end());
  return rule->second(node);
}

}  // namespace gconv::trace
