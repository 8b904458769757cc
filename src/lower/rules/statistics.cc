// Order statistics, distinct values and counts.

#include <string>
#include <vector>

#include "base/error.h"
#include "lower/emitter.h"
#include "lower/loops.h"
#include "lower/rearrange.h"
#include "lower/reduce.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

Value TakeAlongLast(Value x, Value indices) {
  return Op("GatherElements", {x, indices}, {{"axis", -1}});
}

// The argument in ascending order along the axis that is reduced, which has become the last.
class Ranking {
 public:
  // `position` is that of `dim`, which `keepdim` follows. Without `dim`, all axes are reduced.
  Ranking(Call& call, size_t position, std::optional<int64_t> fallback = std::nullopt)
      : self_(call.Self()),
        axis_(call.Has(position, "dim") ? call.Int(position, "dim") : fallback),
        keeps_(call.Flag(position + 1, "keepdim", false)) {
    const Value x = axis_ ? MoveAxis(AtLeastVector(self_), *axis_, -1) : Flatten(self_);
    sorted_ = Top(x, -1, SizeOf(x, -1), false);
  }

  Value values() const { return sorted_[0]; }
  Value length() const { return SizeOf(values(), -1); }

  // How many in each row are not NaN, which comes last.
  Value NumberCount() const {
    return Sum(Cast(Equal(values(), values()), DType::kInt64), {-1}, true);
  }

  // The value and the index that have a rank in each row.
  std::vector<Value> At(Value ranks) const {
    std::vector<Value> sizes = SizesOf(values());
    sizes.back() = Int(ranks.emitter(), 1);
    const auto take = [&](Value from) { return Finish(TakeAlongLast(from, Expand(ranks, sizes))); };
    return {take(sorted_[0]), take(sorted_[1])};
  }

  // Gives the result's shape to a tensor whose last axis has size 1. It may have more leading axes.
  Value Finish(Value x) const {
    const Value reduced = Squeeze(x, {-1});
    if (!keeps_ || self_.rank() == 0) {
      return reduced;
    }
    return Unsqueeze(reduced, axis_ ? Shape{Axis(*axis_, self_.rank()) - self_.rank()}
                                    : AxisRange(-self_.rank(), 0));
  }

 private:
  Value self_;
  std::optional<int64_t> axis_;
  bool keeps_;
  std::vector<Value> sorted_;
};

Results KthValue(Call& call) {
  const Value rank = call.Size(1, "k") - 1;
  call.emitter().Assert(Less(Int(call.emitter(), -1), rank), "k is not positive");
  return Ranking(call, 2, -1).At(rank);
}

// The lower of two middle values. Unless NaN is skipped, a row with one gives its first.
template <bool kSkipsNan>
Results Median(Call& call) {
  const Ranking ranking(call, 1);
  const Value count = ranking.NumberCount();
  const Value middle = (count - 1) / 2;
  return ranking.At(kSkipsNan ? middle : Where(Less(count, ranking.length()), count, middle));
}

// Whether each element differs from the one before it, along the last axis.
Value StartsRun(Value x) {
  const Value positions = Iota(SizeOf(x, -1));
  const Value zero = Int(x.emitter(), 0);
  return Op("Or", {Equal(positions, zero), NotEqual(x, Gather(x, -1, Max(positions - 1, zero)))});
}

// The least of the most frequent values, at its last index.
Results Mode(Call& call) {
  const Ranking ranking(call, 1, -1);
  const Value positions = Iota(ranking.length());
  const Value starts = PrefixScan(positions * Cast(StartsRun(ranking.values()), DType::kInt64), -1,
                                  [](Value a, Value b) { return Max(a, b); });
  return ranking.At(Op("ArgMax", {positions - starts}, {{"axis", -1}}));
}

Value Interpolated(Value values, Value ranks, const std::string& method) {
  const auto at = [&](std::string_view rounding) {
    return TakeAlongLast(values, Cast(Op(rounding, {ranks}), DType::kInt64));
  };
  if (method == "lower" || method == "higher" || method == "nearest") {
    return method == "nearest" ? at("Round") : at(method == "lower" ? "Floor" : "Ceil");
  }
  if (method != "linear" && method != "midpoint") {
    Fail(ErrorCode::kBadFile, "its interpolation is {}", Quote(method));
  }
  const Value weight = method == "linear" ? ranks - Op("Floor", {ranks}) : ScalarLike(ranks, 0.5);
  return at("Floor") + weight * (at("Ceil") - at("Floor"));
}

template <bool kSkipsNan>
Results Quantile(Call& call) {
  const Ranking ranking(call, 2);
  const DType dtype = ranking.values().dtype();
  const Value q = Cast(call.Tensor(1, "q"), dtype);
  const Value is_valid = Equal(Min(Max(q, ScalarLike(q, 0)), ScalarLike(q, 1)), q);
  call.emitter().Assert(Not(Any(Not(is_valid), AxesFrom(q), false)), "q is not from 0 to 1");
  const Value count = ranking.NumberCount();
  const Value last = Cast(Max(count - 1, Int(call.emitter(), 0)), dtype);
  Value ranks = Flatten(q) * last;
  if (!kSkipsNan) {
    ranks = Where(Less(count, ranking.length()), Cast(count, dtype), ranks);
  }
  const Value found =
      Interpolated(ranking.values(), ranks, call.String(kKeyword, "interpolation", "linear"));
  return ranking.Finish(q.rank() == 0 ? found : Unsqueeze(MoveAxis(found, -1, 0), {-1}));
}

// The value of each run in a vector, the run of each element, and each run's length.
std::vector<Value> Runs(Value x) {
  const Value is_first = StartsRun(x);
  const Value starts = Flatten(Op("NonZero", {is_first}));
  const Value bounds = Concat({starts, Unsqueeze(SizeOf(x, 0), {0})}, 0);
  return {Gather(x, 0, starts),
          Op("CumSum", {Cast(is_first, DType::kInt64), Int(x.emitter(), 0)}) - 1,
          Slice(bounds, 0, 1, INT64_MAX) - starts};
}

// `position` is that of return_inverse. A result that is not asked for is left off, or empty.
std::vector<Value> AskedOfRuns(Call& call, size_t position, std::vector<Value> runs) {
  const bool wants_inverse = call.Flag(position, "return_inverse", false);
  const bool wants_counts = call.Flag(position + 1, "return_counts", false);
  runs[1] = wants_inverse ? Reshape(runs[1], SizesOf(call.Self())) : Ints(call.emitter(), {});
  runs.erase(runs.begin() + (wants_counts ? 3 : 1 + static_cast<int>(wants_inverse)), runs.end());
  return runs;
}

Results Unique(Call& call) {
  call.Ignore(1, "sorted");
  const Value x = Flatten(call.Self());
  const std::vector<Value> sorted = Top(x, 0, SizeOf(x, 0), false);
  std::vector<Value> runs = Runs(sorted[0]);
  runs[1] = Op("ScatterElements", {runs[1], sorted[1], runs[1]});
  return AskedOfRuns(call, 2, runs);
}

Results UniqueConsecutive(Call& call) {
  if (call.Has(3, "dim") && call.Self().rank() != 1) {
    Fail(ErrorCode::kUnsupported, "gconv compares single elements only");
  }
  call.Ignore(3, "dim");
  return AskedOfRuns(call, 1, Runs(Flatten(call.Self())));
}

Value Tally(Value bins, Value weights, Value count) {
  return Op("ScatterElements", {Expand(ScalarLike(weights, 0), {count}), bins, weights},
            {{"reduction", "add"}});
}

Results BinCount(Call& call) {
  const Value bins = Cast(call.Self(), DType::kInt64);
  call.emitter().Assert(Not(Any(Less(bins, Int(call.emitter(), 0)), {0}, false)),
                        "bincount is given a negative number");
  const Value count =
      Reduce("ReduceMax", Concat({bins + 1, Flatten(call.Size(2, "minlength", 0))}, 0), {0}, false);
  if (const std::optional<Value> weights = call.OptionalTensor(1, "weights")) {
    const bool is_single = weights->dtype() == DType::kFloat32;
    return Tally(bins, is_single ? *weights : Cast(*weights, DType::kFloat64), count);
  }
  return Tally(bins, Expand(Int(call.emitter(), 1), SizesOf(bins)), count);
}

// Equal bounds stand for those of the data.
Results Histogram(Call& call) {
  const Value x = Upcast(Flatten(call.Self()));
  const int64_t count = call.Int(1, "bins", 100);
  Value low = ScalarLike(x, call.Float(2, "min", 0));
  Value high = ScalarLike(x, call.Float(3, "max", 0));
  if (call.Float(2, "min", 0) == call.Float(3, "max", 0)) {
    call.emitter().Assert(Not(Any(NotEqual(x - x, ScalarLike(x, 0)), {0}, false)),
                          "the range of histc is not finite");
    low = Reduce("ReduceMin", x, {0}, false);
    high = Reduce("ReduceMax", x, {0}, false);
    const Value margin = Cast(Equal(low, high), x.dtype());
    low = low - margin;
    high = high + margin;
  }
  const Value is_inside = Op("And", {Op("LessOrEqual", {low, x}), Op("LessOrEqual", {x, high})});
  const Value places = (x - low) * static_cast<double>(count) / (high - low);
  const Value bins = Min(Cast(Where(is_inside, places, ScalarLike(x, 0)), DType::kInt64),
                         Int(call.emitter(), count - 1));
  return Cast(Tally(bins, Cast(is_inside, DType::kInt64), Int(call.emitter(), count)),
              call.Self().dtype());
}

// Of equal extremes the last is taken, and NaN is beyond all numbers.
template <bool kIsMaximum>
Results RunningExtreme(Call& call) {
  const int64_t axis = call.Int(1, "dim");
  const Value x = MoveAxis(AtLeastVector(call.Self()), axis, -1);
  const Value positions = Expand(Iota(SizeOf(x, -1)), SizesOf(x));
  const Value indices = PrefixScan(positions, -1, [&](Value earlier, Value later) {
    const Value a = TakeAlongLast(x, earlier);
    const Value b = TakeAlongLast(x, later);
    const Value is_reached = Op(kIsMaximum ? "LessOrEqual" : "GreaterOrEqual", {a, b});
    return Where(Op("Or", {is_reached, NotEqual(b, b)}), later, earlier);
  });
  const auto restored = [&](Value y) { return WithRankOf(MoveAxis(y, -1, axis), call.Self()); };
  return std::vector{restored(TakeAlongLast(x, indices)), restored(indices)};
}

}  // namespace

std::vector<RuleRow> StatisticsRules() {
  return {
      {"_unique2", Unique},
      {"bincount", BinCount},
      {"cummax", RunningExtreme<true>},
      {"cummin", RunningExtreme<false>},
      {"histc", Histogram},
      {"kthvalue", KthValue},
      {"median", Median<false>},
      {"median.dim", Median<false>},
      {"mode", Mode},
      {"nanmedian", Median<true>},
      {"nanmedian.dim", Median<true>},
      {"nanquantile", Quantile<true>},
      {"nanquantile.scalar", Quantile<true>},
      {"quantile", Quantile<false>},
      {"quantile.scalar", Quantile<false>},
      {"unique_consecutive", UniqueConsecutive},
  };
}

}  // namespace gconv::lower
