// Losses and distances.

#include <cmath>
#include <numbers>
#include <optional>

#include "base/dtype.h"
#include "base/error.h"
#include "lower/rearrange.h"
#include "lower/reduce.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

// The values are PyTorch's.
enum class LossReduction { kNone, kMean, kSum };

LossReduction ReadReduction(Call& call, size_t position) {
  const int64_t code = call.Int(position, "reduction", 1);
  if (code < 0 || code > 2) {
    Fail(ErrorCode::kBadFile, "the reduction is {}, and must be 0, 1 or 2", code);
  }
  return static_cast<LossReduction>(code);
}

Value Reduced(Call& call, size_t position, Value losses) {
  const LossReduction reduction = ReadReduction(call, position);
  const Shape axes = reduction == LossReduction::kNone ? Shape{} : AxesFrom(losses);
  return (reduction == LossReduction::kMean ? Mean : Sum)(losses, axes, false);
}

// The first two arguments, in the dtype that they are compared in.
struct Pair {
  explicit Pair(Call& call)
      : dtype(FloatDType(ResultType({{call.Self()}, {call.Tensor(1, "target")}}))),
        x(Upcast(Cast(call.Self(), dtype))),
        target(Cast(call.Tensor(1, "target"), x.dtype())) {}

  DType dtype;
  Value x;
  Value target;
};

// The rule for a loss that `kEach` computes element by element.
template <Value (*kEach)(Call&, Value x, Value target), size_t kReductionPosition>
Results Elementwise(Call& call) {
  const Pair pair(call);
  return Cast(Reduced(call, kReductionPosition, kEach(call, pair.x, pair.target)), pair.dtype);
}

Value Weighted(Call& call, Value losses) {
  const std::optional<Value> weight = call.OptionalTensor(2, "weight");
  return weight ? losses * Cast(*weight, losses.dtype()) : losses;
}

Value SquaredError(Call& /*call*/, Value x, Value target) {
  const Value error = x - target;
  return error * error;
}

Value AbsoluteError(Call& /*call*/, Value x, Value target) {
  return Op("Abs", {x - target});
}

// Quadratic within `width` of the target, and with a slope of 1 beyond.
Value SmoothL1(Value x, Value target, double width) {
  const Value error = Op("Abs", {x - target});
  return Where(Less(error, ScalarLike(error, width)), error * error / (2 * width),
               error - width / 2);
}

Value SmoothL1Loss(Call& call, Value x, Value target) {
  return SmoothL1(x, target, call.Float(3, "beta", 1));
}

Value HuberLoss(Call& call, Value x, Value target) {
  const double delta = call.Float(3, "delta", 1);
  return SmoothL1(x, target, delta) * delta;
}

Value BinaryCrossEntropy(Call& call, Value x, Value target) {
  const auto log = [](Value p) { return Max(Op("Log", {p}), ScalarLike(p, -100)); };
  return Weighted(call, (target - 1) * log(1 - x) - target * log(x));
}

Value BinaryCrossEntropyOfLogits(Call& call, Value x, Value target) {
  Value log_loss = Op("Softplus", {-x});
  if (const std::optional<Value> positive = call.OptionalTensor(3, "pos_weight")) {
    log_loss = log_loss * ((Cast(*positive, x.dtype()) - 1) * target + 1);
  }
  return Weighted(call, (1 - target) * x + log_loss);
}

Value KlDivergence(Call& call, Value x, Value target) {
  if (call.Flag(kKeyword, "log_target", false)) {
    return Op("Exp", {target}) * (target - x);
  }
  const Value zero = ScalarLike(x, 0);
  return Where(Equal(target, zero), zero, target * Op("Log", {target})) - target * x;
}

Value SoftMargin(Call& /*call*/, Value x, Value target) {
  return Op("Softplus", {-(x * target)});
}

Value Poisson(Call& call, Value x, Value target) {
  const double epsilon = call.Float(4, "eps");
  const Value loss = call.Flag(2, "log_input") ? Op("Exp", {x}) - target * x
                                               : x - target * Op("Log", {x + epsilon});
  if (!call.Flag(3, "full")) {
    return loss;
  }
  const Value stirling =
      (target + 0.5) * Op("Log", {target}) - target + std::log(2 * std::numbers::pi) / 2;
  return Where(Less(ScalarLike(x, 1), target), loss + stirling, loss);
}

Value Unless(Value target, double label, Value loss) {
  return Where(Equal(target, ScalarLike(target, label)), ScalarLike(loss, 0), loss);
}

Value HingeEmbedding(Call& call, Value x, Value target) {
  return Unless(target, -1, x) + Unless(target, 1, Op("Relu", {call.Float(2, "margin", 1) - x}));
}

Value ReadThird(Call& call, Value x) {
  return Cast(call.Tensor(2, "target"), x.dtype());
}

Value MarginRanking(Call& call, Value a, Value b) {
  return Op("Relu", {(b - a) * ReadThird(call, a) + call.Float(3, "margin", 0)});
}

Value CosineEmbedding(Call& call, Value a, Value b) {
  const auto square = [](Value x) { return Sum(x * x, {-1}, false) + 1e-12; };
  const Value cosine = Sum(a * b, {-1}, false) / Op("Sqrt", {square(a) * square(b)});
  const Value apart = Op("Relu", {cosine - call.Float(3, "margin", 0)});
  const Value target = ReadThird(call, a);
  const Value other = Where(Equal(target, ScalarLike(a, -1)), apart, ScalarLike(a, 0));
  return Where(Equal(target, ScalarLike(a, 1)), 1 - cosine, other);
}

Value TripletMargin(Call& call, Value anchor, Value positive) {
  const auto distance = [&](Value a, Value b) {
    return VectorNorm(a - b + call.Float(5, "eps", 1e-6), call.Float(4, "p", 2), {-1}, false);
  };
  const Value negative = ReadThird(call, anchor);
  Value far = distance(anchor, negative);
  if (call.Flag(6, "swap", false)) {
    far = Min(far, distance(positive, negative));
  }
  return Op("Relu", {distance(anchor, positive) - far + call.Float(3, "margin", 1)});
}

int64_t ClassAxis(Value x) {
  return x.rank() == 1 ? 0 : 1;
}

// `count` is what a mean divides by.
Value Finish(Call& call, Value losses, Value count) {
  const LossReduction reduction = ReadReduction(call, 3);
  const Value total =
      Sum(losses, reduction == LossReduction::kNone ? Shape{} : AxesFrom(losses), false);
  return Cast(reduction == LossReduction::kMean ? total / count : total, call.Self().dtype());
}

// The loss of log-probabilities against class indices, or against probabilities.
Value ClassLoss(Call& call, Value x, double smoothing) {
  const int64_t axis = ClassAxis(x);
  const Value target = call.Tensor(1, "target");
  const Value ignored = call.Size(4, "ignore_index", -100);
  const std::optional<Value> given = call.OptionalTensor(2, "weight");
  const Value weights =
      given ? Cast(*given, x.dtype()) : Expand(ScalarLike(x, 1), {SizeOf(x, axis)});
  const Value costs = -(given ? x * AlongAxis(weights, axis, x.rank()) : x);
  const auto smooth = [&](Value losses) {
    return smoothing == 0 ? losses
                          : losses * (1 - smoothing) + Mean(costs, {axis}, false) * smoothing;
  };
  if (IsFloat(target.dtype())) {
    const Value losses = smooth(Sum(costs * Cast(target, x.dtype()), {axis}, false));
    return Finish(call, losses, CountAlong(losses, AxesFrom(losses)));
  }
  const Value is_ignored = Equal(Cast(target, DType::kInt64), ignored);
  const Value classes = Where(is_ignored, Int(x.emitter(), 0), Cast(target, DType::kInt64));
  const Value picked = Op("GatherElements", {costs, Unsqueeze(classes, {axis})}, {{"axis", axis}});
  const Value zero = ScalarLike(x, 0);
  const Value counted = Where(is_ignored, zero, Gather(weights, 0, classes));
  return Finish(call, Where(is_ignored, zero, smooth(Squeeze(picked, {axis}))),
                Sum(counted, AxesFrom(counted), false));
}

Results NegativeLogLikelihood(Call& call) {
  return ClassLoss(call, Upcast(call.Self()), 0);
}

Results CrossEntropy(Call& call) {
  const Value x = Upcast(call.Self());
  const Value logarithms = Op("LogSoftmax", {x}, {{"axis", ClassAxis(x)}});
  return ClassLoss(call, logarithms, call.Float(5, "label_smoothing", 0));
}

// The rule for a loss that `kEach` computes for each row of scores.
template <Value (*kEach)(Call&, Value x, Value target), size_t kReductionPosition>
Results ByRows(Call& call) {
  const Value x = AtLeastVector(Upcast(call.Self()));
  const Value losses = kEach(call, x, call.Tensor(1, "target")) / CountAlong(x, {-1});
  return Cast(Reduced(call, kReductionPosition, losses), call.Self().dtype());
}

Value MultiMargin(Call& call, Value x, Value target) {
  const Value classes = x.rank() == 1 ? Reshape(target, Shape{1}) : Reshape(target, Shape{-1, 1});
  const Value right = Op("GatherElements", {x, classes}, {{"axis", -1}});
  Value losses = Op("Relu", {x - right + call.Float(3, "margin", 1)});
  losses = call.Float(2, "p", 1) == 1 ? losses : losses * losses;
  if (const std::optional<Value> weight = call.OptionalTensor(4, "weight")) {
    losses = losses * Gather(Upcast(*weight), 0, classes);
  }
  const Value is_right = Equal(Iota(SizeOf(x, -1)), classes);
  const Value sums = Sum(Where(is_right, ScalarLike(x, 0), losses), {-1}, false);
  return x.rank() == 1 ? Reshape(sums, SizesOf(target)) : sums;
}

// Each row of the target lists its classes, up to the first negative number.
Value MultiLabelMargin(Call& call, Value x, Value target) {
  target = AtLeastVector(target);
  const Value zero = Int(call.emitter(), 0);
  const Value ends = Cast(Less(target, zero), DType::kInt64);
  const Value is_listed = Equal(Op("CumSum", {ends, Int(call.emitter(), -1)}), zero);
  const Value classes = Where(is_listed, target, Int(call.emitter(), -1));
  const Value is_right = Any(Equal(Unsqueeze(classes, {-1}), Iota(SizeOf(x, -1))), {-2}, true);
  const Value right = Op("GatherElements", {x, classes}, {{"axis", -1}});
  const Value losses = Op("Relu", {1 - Unsqueeze(right, {-1}) + Unsqueeze(x, {-2})});
  const Value counts = Op("And", {Unsqueeze(is_listed, {-1}), Not(is_right)});
  return Sum(Where(counts, losses, ScalarLike(x, 0)), {-2, -1}, false);
}

Results CosineSimilarity(Call& call) {
  const Pair pair(call);
  const Shape axes = {call.Int(2, "dim", 1)};
  const Value least = ScalarLike(pair.x, call.Float(3, "eps", 1e-8));
  const auto direction = [&](Value x, Value other) {
    x = AtLeastVector(Expand(x, SizesOf(other)));
    return x / Max(VectorNorm(x, 2, axes, true), least);
  };
  const Value products = direction(pair.x, pair.target) * direction(pair.target, pair.x);
  return Cast(Sum(products, axes, false), pair.dtype);
}

Results PairwiseDistance(Call& call) {
  const Pair pair(call);
  const Value difference = pair.x - pair.target + call.Float(3, "eps", 1e-6);
  const bool keep = call.Flag(4, "keepdim", false);
  const Shape axes = difference.rank() == 0 ? Shape() : Shape{-1};
  return Cast(VectorNorm(difference, call.Float(2, "p", 2), axes, keep), pair.dtype);
}

Results Cdist(Call& call) {
  const Pair pair(call);
  call.Ignore(3, "compute_mode");
  const Value difference = Unsqueeze(pair.x, {-2}) - Unsqueeze(pair.target, {-3});
  return Cast(VectorNorm(difference, call.Float(2, "p", 2), {-1}, false), pair.dtype);
}

Results Pdist(Call& call) {
  const Value x = Upcast(call.Self());
  const Value rows = Iota(SizeOf(x, 0));
  const Value pairs = Op("NonZero", {Less(Unsqueeze(rows, {1}), rows)});
  const auto side = [&](int64_t i) { return Gather(x, 0, Gather(pairs, 0, Int(x.emitter(), i))); };
  const Value first = side(0);
  const Value difference = first - side(1);
  return Cast(VectorNorm(difference, call.Float(1, "p", 2), {1}, false), call.Self().dtype());
}

}  // namespace

std::vector<RuleRow> LossRules() {
  return {
      {"_cdist_forward", Cdist},
      {"_pdist_forward", Pdist},
      {"binary_cross_entropy", Elementwise<BinaryCrossEntropy, 3>},
      {"binary_cross_entropy_with_logits", Elementwise<BinaryCrossEntropyOfLogits, 4>},
      {"cdist", Cdist},
      {"cosine_embedding_loss", Elementwise<CosineEmbedding, 4>},
      {"cosine_similarity", CosineSimilarity},
      {"cross_entropy_loss", CrossEntropy},
      {"hinge_embedding_loss", Elementwise<HingeEmbedding, 3>},
      {"huber_loss", Elementwise<HuberLoss, 2>},
      {"kl_div", Elementwise<KlDivergence, 2>},
      {"l1_loss", Elementwise<AbsoluteError, 2>},
      {"margin_ranking_loss", Elementwise<MarginRanking, 4>},
      {"mse_loss", Elementwise<SquaredError, 2>},
      {"multi_margin_loss", ByRows<MultiMargin, 5>},
      {"multilabel_margin_loss", ByRows<MultiLabelMargin, 2>},
      {"nll_loss", NegativeLogLikelihood},
      {"nll_loss_nd", NegativeLogLikelihood},
      {"pairwise_distance", PairwiseDistance},
      {"pdist", Pdist},
      {"poisson_nll_loss", Elementwise<Poisson, 5>},
      {"smooth_l1_loss", Elementwise<SmoothL1Loss, 2>},
      {"soft_margin_loss", Elementwise<SoftMargin, 2>},
      {"triplet_margin_loss", Elementwise<TripletMargin, 7>},
  };
}

}  // namespace gconv::lower
