// Random numbers. They have PyTorch's distributions, but come from the runtime's own generator.

#include <cmath>
#include <numbers>
#include <vector>

#include "base/error.h"
#include "lower/emitter.h"
#include "lower/rearrange.h"
#include "lower/reduce.h"
#include "lower/rules/creation.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

// Numbers in f64: from 0 up to 1 for "RandomUniformLike", and standard for "RandomNormalLike".
Value Draw(std::string_view name, Emitter& emitter, const std::vector<Value>& sizes) {
  const Value like = Expand(Scalar(emitter, DType::kFloat64, 0), sizes);
  return Op({{like.dtype(), like.dims()}}, name, {like})[0];
}

Value DrawUniform(Emitter& emitter, const std::vector<Value>& sizes) {
  return Draw("RandomUniformLike", emitter, sizes);
}

Value DrawNormal(Emitter& emitter, const std::vector<Value>& sizes) {
  return Draw("RandomNormalLike", emitter, sizes);
}

Value DrawExponential(Emitter& emitter, const std::vector<Value>& sizes) {
  return -Log1p(-DrawUniform(emitter, sizes));
}

// Numbers below 1 that `dtype` holds exactly, so that none rounds up to 1.
Value DrawFractions(Emitter& emitter, const std::vector<Value>& sizes, DType dtype) {
  if (dtype == DType::kFloat64) {
    return DrawUniform(emitter, sizes);
  }
  const int digits =
      dtype == DType::kFloat32 ? 24 : 8 + 3 * static_cast<int>(dtype == DType::kFloat16);
  const double steps = std::ldexp(1, digits);
  return Op("Floor", {DrawUniform(emitter, sizes) * steps}) / steps;
}

Value ReadParameter(Call& call, size_t position, std::string_view name,
                    std::optional<int64_t> fallback = std::nullopt) {
  return Cast(call.TensorOrNumber(position, name, fallback).value, DType::kFloat64);
}

// The sizes and the dtype of a result.
struct Target {
  std::vector<Value> sizes;
  DType dtype;
};

template <size_t kPosition, DType kDType = DType::kFloat32>
Target Sized(Call& call) {
  return {call.Sizes(kPosition, "size"), ReadDType(call, kDType)};
}

Target LikeSelf(Call& call) {
  return {SizesOf(call.Self()), ReadDType(call, call.Self().dtype())};
}

template <Target (*kRead)(Call&)>
Results Rand(Call& call) {
  const auto [sizes, dtype] = kRead(call);
  return Cast(DrawFractions(call.emitter(), sizes, dtype), dtype);
}

template <Target (*kRead)(Call&)>
Results RandNormal(Call& call) {
  const auto [sizes, dtype] = kRead(call);
  return Cast(DrawNormal(call.emitter(), sizes), dtype);
}

// `kPosition` is that of `high`, which `low` may come before.
template <Target (*kRead)(Call&), size_t kPosition, bool kHasLow>
Results RandInt(Call& call) {
  const auto [sizes, dtype] = kRead(call);
  const Value low = kHasLow ? call.Size(kPosition - 1, "low") : Int(call.emitter(), 0);
  const Value count =
      Cast(call.Size(kPosition, "high"), DType::kFloat64) - Cast(low, DType::kFloat64);
  call.emitter().Assert(Less(ScalarLike(count, 0), count), "the range of randint is empty");
  return Cast(low + Cast(DrawUniform(call.emitter(), sizes) * count, DType::kInt64), dtype);
}

Results RandPerm(Call& call) {
  const Value count = call.Size(0, "n");
  return Cast(Top(DrawUniform(call.emitter(), {count}), 0, count, false)[1],
              ReadDType(call, DType::kInt64));
}

// An operator that fills a tensor like its first argument.
template <Value (*kSample)(Call&, const std::vector<Value>& sizes)>
Results Filling(Call& call) {
  return Cast(kSample(call, SizesOf(call.Self())), call.Self().dtype());
}

Value SampleUniform(Call& call, const std::vector<Value>& sizes) {
  const Value low = ReadParameter(call, 1, "from", 0);
  const Value width = ReadParameter(call, 2, "to", 1) - low;
  return low + width * DrawFractions(call.emitter(), sizes, call.Self().dtype());
}

template <int64_t kMean = 0, int64_t kDeviation = 1>
Value SampleNormal(Call& call, const std::vector<Value>& sizes) {
  return ReadParameter(call, 1, "mean", kMean) +
         ReadParameter(call, 2, "std", kDeviation) * DrawNormal(call.emitter(), sizes);
}

Value SampleLogNormal(Call& call, const std::vector<Value>& sizes) {
  return Op("Exp", {SampleNormal<1, 2>(call, sizes)});
}

Value SampleExponential(Call& call, const std::vector<Value>& sizes) {
  return DrawExponential(call.emitter(), sizes) / ReadParameter(call, 1, "lambd", 1);
}

Value SampleGeometric(Call& call, const std::vector<Value>& sizes) {
  const Value rate = -Log1p(-ReadParameter(call, 1, "p"));
  return Op("Floor", {DrawExponential(call.emitter(), sizes) / rate}) + 1;
}

Value SampleCauchy(Call& call, const std::vector<Value>& sizes) {
  const Value ratio = DrawNormal(call.emitter(), sizes) / DrawNormal(call.emitter(), sizes);
  return ReadParameter(call, 1, "median", 0) + ReadParameter(call, 2, "sigma", 1) * ratio;
}

Value SampleBernoulli(Call& call, const std::vector<Value>& sizes) {
  const Value half = Scalar(call.emitter(), DType::kFloat64, 0.5);
  const Value usual = call.op().overload.empty() ? ReadParameter(call, 0, "self") : half;
  return Less(DrawUniform(call.emitter(), sizes),
              call.Has(1, "p") ? ReadParameter(call, 1, "p") : usual);
}

// torch.normal, whose arguments are numbers or tensors.
Results NormalOfArguments(Call& call) {
  const Operand mean = call.TensorOrNumber(0, "mean");
  const Operand deviation = call.TensorOrNumber(1, "std", 1);
  const Value center = Expand(Cast(mean.value, DType::kFloat64), SizesOf(deviation.value));
  const auto [sizes, dtype] =
      call.Has(2, "size") ? Sized<2>(call) : Target{SizesOf(center), ResultType({mean, deviation})};
  return Cast(center + Cast(deviation.value, DType::kFloat64) * DrawNormal(call.emitter(), sizes),
              dtype);
}

// In a race of exponential waiting times, each category comes first in proportion to its rate.
Results Multinomial(Call& call) {
  Emitter& emitter = call.emitter();
  const Value rates = Cast(call.Self(), DType::kFloat64);
  const Value count = call.Size(1, "num_samples");
  const Value zero = ScalarLike(rates, 0);
  const Value total = Sum(rates, {-1}, true);
  const Value is_valid = Op("And", {Op("LessOrEqual", {zero, rates / total}), Less(zero, total)});
  emitter.Assert(Not(Any(Not(is_valid), AxesFrom(rates), false)), "the probabilities are invalid");
  if (!call.Flag(2, "replacement", false)) {
    return Top(rates / DrawExponential(emitter, SizesOf(rates)), -1, count, true)[1];
  }
  std::vector<Value> sizes = SizesOf(rates);
  sizes.back() = count;
  const Value bounds = Op("CumSum", {rates, Int(emitter, rates.rank() - 1)});
  const Value points = DrawUniform(emitter, sizes) * Slice(bounds, -1, -1, INT64_MAX);
  const Value is_past = Op("LessOrEqual", {Unsqueeze(bounds, {-2}), Unsqueeze(points, {-1})});
  return Sum(Cast(is_past, DType::kInt64), {-1}, false);
}

}  // namespace

std::vector<RuleRow> RandomRules() {
  constexpr DType kIndex = DType::kInt64;
  return {
      {"bernoulli", Filling<SampleBernoulli>},
      {"bernoulli.Tensor", Filling<SampleBernoulli>},
      {"bernoulli.float", Filling<SampleBernoulli>},
      {"bernoulli.p", Filling<SampleBernoulli>},
      {"cauchy", Filling<SampleCauchy>},
      {"exponential", Filling<SampleExponential>},
      {"geometric", Filling<SampleGeometric>},
      {"log_normal", Filling<SampleLogNormal>},
      {"multinomial", Multinomial},
      {"normal", Filling<SampleNormal<>>},
      {"normal.Tensor_Tensor", NormalOfArguments},
      {"normal.Tensor_float", NormalOfArguments},
      {"normal.float_Tensor", NormalOfArguments},
      {"normal.float_float", NormalOfArguments},
      {"rand", Rand<Sized<0>>},
      {"rand_like", Rand<LikeSelf>},
      {"randint", RandInt<Sized<1, kIndex>, 0, false>},
      {"randint.low", RandInt<Sized<2, kIndex>, 1, true>},
      {"randint_like", RandInt<LikeSelf, 1, false>},
      {"randint_like.low_dtype", RandInt<LikeSelf, 2, true>},
      {"randn", RandNormal<Sized<0>>},
      {"randn_like", RandNormal<LikeSelf>},
      {"randperm", RandPerm},
      {"uniform", Filling<SampleUniform>},
  };
}

}  // namespace gconv::lower
