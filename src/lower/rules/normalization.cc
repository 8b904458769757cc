#include <limits>
#include <optional>
#include <vector>

#include "base/error.h"
#include "lower/rearrange.h"
#include "lower/reduce.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

constexpr double kDefaultEpsilon = 1e-5;

// The weight and bias, which follow one another, in the dtype that `x` is normalised in.
struct Affine {
  Affine(Call& call, size_t position, Value x)
      : weight(call.OptionalTensor(position, "weight")),
        bias(call.OptionalTensor(position + 1, "bias")),
        dtype(Upcast(x).dtype()) {}

  Value WeightOrOnes(const std::vector<Value>& sizes) const { return OrFilled(weight, sizes, 1); }
  Value BiasOrZeros(const std::vector<Value>& sizes) const { return OrFilled(bias, sizes, 0); }

  Value OrFilled(std::optional<Value> given, const std::vector<Value>& sizes, double fill) const {
    return given ? Cast(*given, dtype) : Expand(Scalar(sizes[0].emitter(), dtype, fill), sizes);
  }

  Value ApplyToChannels(Value x) const {
    if (weight) {
      x = x * AlongAxis(Cast(*weight, dtype), 1, x.rank());
    }
    return bias ? x + AlongAxis(Cast(*bias, dtype), 1, x.rank()) : x;
  }

  std::optional<Value> weight;
  std::optional<Value> bias;
  DType dtype;
};

Value InverseRootMeanSquare(Value x, const Shape& axes, double epsilon) {
  return 1 / Op("Sqrt", {Mean(x * x, axes, true) + epsilon});
}

// Gives `x` a mean of 0 and a variance of 1 over `axes`.
struct Standardized {
  Standardized(Value x, const Shape& axes, double epsilon)
      : mean(Mean(x, axes, true)),
        centered(x - mean),
        inverse_deviation(InverseRootMeanSquare(centered, axes, epsilon)),
        value(centered * inverse_deviation) {}

  // The results of a native_ operator. Devices differ in the dtype of half-precision statistics.
  Results With(Value result, const std::vector<Value>& sizes) const {
    if (result.dtype() != mean.dtype()) {
      return result;
    }
    return std::vector{result, Reshape(mean, sizes), Reshape(inverse_deviation, sizes)};
  }

  Value mean;
  Value centered;
  Value inverse_deviation;
  Value value;
};

Value WithRunningStatistics(Call& call, double epsilon) {
  const Value x = call.Tensor(0, "input");
  const Affine affine(call, 1, x);
  const std::vector<Value> channels = {SizeOf(x, 1)};
  const Inputs inputs = {Upcast(x), affine.WeightOrOnes(channels), affine.BiasOrZeros(channels),
                         Cast(call.Tensor(3, "running_mean"), affine.dtype),
                         Cast(call.Tensor(4, "running_var"), affine.dtype)};
  return Cast(Op("BatchNormalization", inputs, {{"epsilon", epsilon}}), x.dtype());
}

Value WithOwnStatistics(Call& call, const Shape& axes, double epsilon) {
  const Value x = call.Tensor(0, "input");
  const Value standardized = Standardized(Upcast(x), axes, epsilon).value;
  return Cast(Affine(call, 1, x).ApplyToChannels(standardized), x.dtype());
}

Shape SpatialAxes(Call& call) {
  return AxesFrom(call.Tensor(0, "input"), 2);
}

Shape AllButChannels(Call& call) {
  Shape axes = SpatialAxes(call);
  axes.insert(axes.begin(), 0);
  return axes;
}

Value BatchOrInstanceNorm(Call& call, std::string_view flag, const Shape& axes) {
  call.Ignore(6, "momentum");
  call.Ignore(8, "cudnn_enabled");
  const double epsilon = call.Float(7, "eps");
  if (!call.Flag(5, flag)) {
    return WithRunningStatistics(call, epsilon);
  }
  if (call.Has(3, "running_mean") || call.Has(4, "running_var")) {
    Fail(ErrorCode::kUnsupported, "it updates its running statistics; export in eval mode");
  }
  return WithOwnStatistics(call, axes, epsilon);
}

Results BatchNorm(Call& call) {
  return BatchOrInstanceNorm(call, "training", AllButChannels(call));
}

Results InstanceNorm(Call& call) {
  return BatchOrInstanceNorm(call, "use_input_stats", SpatialAxes(call));
}

Results BatchNormWithoutTraining(Call& call) {
  call.Ignore(5, "momentum");
  return WithRunningStatistics(call, call.Float(6, "eps"));
}

Results BatchNormWithoutStatistics(Call& call) {
  call.Ignore(3, "training");
  call.Ignore(4, "momentum");
  return WithOwnStatistics(call, AllButChannels(call), call.Float(5, "eps"));
}

// The trailing axes that normalized_shape covers.
Shape NormalizedAxes(Call& call, Value x) {
  const int64_t count = std::ssize(call.Sizes(1, "normalized_shape"));
  if (count < 1 || count > x.rank()) {
    Fail(ErrorCode::kBadFile, "a tensor of rank {} cannot be normalised over {} axes", x.rank(),
         count);
  }
  return AxesFrom(x, x.rank() - count);
}

Results LayerNorm(Call& call) {
  const Value x = call.Tensor(0, "input");
  const Shape axes = NormalizedAxes(call, x);
  const Affine affine(call, 2, x);
  const double epsilon = call.Float(4, "eps", kDefaultEpsilon);
  call.Ignore(5, "cudnn_enable");
  Inputs inputs = {Upcast(x), affine.WeightOrOnes(call.Sizes(1, "normalized_shape"))};
  if (affine.bias) {
    inputs.emplace_back(Cast(*affine.bias, affine.dtype));
  }
  const Attributes attributes = {{"axis", -std::ssize(axes)}, {"epsilon", epsilon}};
  // LayerNormalization takes its statistics in at most f32.
  if (call.result_count() == 1 && x.dtype() != DType::kFloat64) {
    return Cast(Op("LayerNormalization", inputs, attributes), x.dtype());
  }
  const Standardized standardized(Upcast(x), axes, epsilon);
  const Value scaled = standardized.value * *inputs[1];
  const Value result = Cast(affine.bias ? scaled + *inputs[2] : scaled, x.dtype());
  return call.result_count() == 1 ? result : standardized.With(result, SizesOf(standardized.mean));
}

Results NormalizeGroups(Value x, int64_t group_count, const Affine& affine, double epsilon) {
  if (group_count < 1) {
    Fail(ErrorCode::kBadFile, "there are {} groups, and must be at least one", group_count);
  }
  const Value count = Int(x.emitter(), group_count);
  const Value flat = Flatten(Upcast(x), 1);
  const Standardized groups(SplitAxis(flat, 1, {count, SizeOf(flat, 1) / count}), {2}, epsilon);
  const Value result = affine.ApplyToChannels(Reshape(groups.value, SizesOf(x)));
  return groups.With(Cast(result, x.dtype()), {SizeOf(x, 0), count});
}

Results GroupNorm(Call& call) {
  const Value x = call.Tensor(0, "input");
  const double epsilon = call.Float(4, "eps", kDefaultEpsilon);
  call.Ignore(5, "cudnn_enabled");
  return NormalizeGroups(x, call.Int(1, "num_groups"), Affine(call, 2, x), epsilon).values()[0];
}

Results NativeGroupNorm(Call& call) {
  const Value x = call.Tensor(0, "input");
  call.Ignore(3, "N");
  call.Ignore(4, "C");
  call.Ignore(5, "HxW");
  return NormalizeGroups(x, call.Int(6, "group"), Affine(call, 1, x), call.Float(7, "eps"));
}

Results RootMeanSquareNorm(Call& call) {
  const Value x = call.Tensor(0, "input");
  const double least = x.dtype() == DType::kFloat64 ? std::numeric_limits<double>::epsilon()
                                                    : std::numeric_limits<float>::epsilon();
  const Value wide = Upcast(x);
  const double epsilon = call.Float(3, "eps", least);
  const Value result = wide * InverseRootMeanSquare(wide, NormalizedAxes(call, x), epsilon);
  const std::optional<Value> weight = call.OptionalTensor(2, "weight");
  return Cast(weight ? result * Cast(*weight, wide.dtype()) : result, x.dtype());
}

Results WeightNorm(Call& call) {
  const Value direction = call.Tensor(0, "v");
  const Value wide = Upcast(direction);
  Shape axes = AxesFrom(direction);
  // A dim of -1 means the whole tensor here, not the last axis.
  if (const int64_t kept = call.Int(2, "dim", 0); kept != -1) {
    std::erase(axes, Axis(kept, direction.rank()));
  }
  const Value length = Cast(call.Tensor(1, "g"), wide.dtype());
  return Cast(wide * (length / VectorNorm(wide, 2, axes, true)), direction.dtype());
}

}  // namespace

std::vector<RuleRow> NormalizationRules() {
  return {
      {"_native_batch_norm_legit", BatchNorm},
      {"_native_batch_norm_legit.no_stats", BatchNormWithoutStatistics},
      {"_native_batch_norm_legit_no_training", BatchNormWithoutTraining},
      {"_weight_norm", WeightNorm},
      {"batch_norm", BatchNorm},
      {"group_norm", GroupNorm},
      {"instance_norm", InstanceNorm},
      {"layer_norm", LayerNorm},
      {"native_batch_norm", BatchNorm},
      {"native_group_norm", NativeGroupNorm},
      {"native_layer_norm", LayerNorm},
      {"rms_norm", RootMeanSquareNorm},
  };
}

}  // namespace gconv::lower
