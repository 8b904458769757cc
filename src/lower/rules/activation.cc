#include <algorithm>
#include <limits>
#include <numbers>
#include <string>

#include "base/dtype.h"
#include "base/error.h"
#include "base/text.h"
#include "lower/rearrange.h"
#include "lower/reduce.h"
#include "lower/rules/elementwise.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

// The rule for a function that PyTorch computes in at least f32, and rounds once.
template <Value (*kFunction)(Call&, Value)>
Results Upcasting(Call& call) {
  const Value x = call.Self();
  return Cast(kFunction(call, Upcast(x)), x.dtype());
}

Value Clip(Value x, double least, double most) {
  return Op("Clip", {x, ScalarLike(x, least), ScalarLike(x, most)});
}

Value IsAbove(Value x, double bound) {
  return Less(ScalarLike(x, bound), x);
}

Results Relu(Call& call) {
  const Value x = call.Self();
  return IsFloat(x.dtype()) ? Op("Relu", {x}) : Max(x, ScalarLike(x, 0));
}

Results Relu6(Call& call) {
  return Clip(call.Self(), 0, 6);
}

Results HardTanh(Call& call) {
  const Value x = call.Self();
  return Op("Clip",
            {x, NumberLike(x, call, 1, "min_val", -1), NumberLike(x, call, 2, "max_val", 1)});
}

Results LeakyRelu(Call& call) {
  const ir::Datum* slope = call.Find(1, "negative_slope");
  if (slope != nullptr && slope->Is<ir::ValueId>()) {
    const Value x = Upcast(call.Self());
    return Cast(Op("PRelu", {x, NumberLike(x, call, 1, "negative_slope")}), call.Self().dtype());
  }
  return Op("LeakyRelu", {call.Self()}, {{"alpha", call.Float(1, "negative_slope", 0.01)}});
}

Results ParametricRelu(Call& call) {
  const Value x = call.Self();
  const Value slope = call.Tensor(1, "weight");
  return Op("PRelu",
            {x, x.rank() < 2 ? Reshape(slope, Shape{}) : AlongAxis(Flatten(slope), 1, x.rank())});
}

// Its own arguments start at `kFirst`, after any tensor in which training would note the slopes.
template <size_t kFirst>
Results RandomizedRelu(Call& call) {
  if (call.Flag(kFirst + 2, "training", false)) {
    Fail(ErrorCode::kUnsupported, "its slope is random in training; export in eval mode");
  }
  const double slope =
      (call.Float(kFirst, "lower", 1.0 / 8) + call.Float(kFirst + 1, "upper", 1.0 / 3)) / 2;
  return std::vector{Op("LeakyRelu", {call.Self()}, {{"alpha", slope}}),
                     call.Tensor(kFirst - 1, "noise")};
}

Value ScaledElu(Value x, double alpha, double scale, double input_scale) {
  const Value result = input_scale == 1 ? Op("Elu", {x}, {{"alpha", alpha}})
                                        : Where(IsAbove(x, 0), x, Expm1(x * input_scale) * alpha);
  return scale == 1 ? result : result * scale;
}

Value Elu(Call& call, Value x) {
  return ScaledElu(x, call.Float(1, "alpha", 1), call.Float(2, "scale", 1),
                   call.Float(3, "input_scale", 1));
}

Value Celu(Call& call, Value x) {
  const double alpha = call.Float(1, "alpha", 1);
  return ScaledElu(x, alpha, 1, 1 / alpha);
}

Value Selu(Call& /*call*/, Value x) {
  return ScaledElu(x, 1.6732632423543772, 1.0507009873554805, 1);
}

Value Gelu(Call& call, Value x) {
  const std::string approximate = call.String(kKeyword, "approximate", "none");
  if (approximate != "none" && approximate != "tanh") {
    Fail(ErrorCode::kUnsupported, "the approximation {} is unknown", Quote(approximate));
  }
  if (call.opset() >= 20) {
    return Op("Gelu", {x}, {{"approximate", approximate}});
  }
  constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Value curve = approximate == "none"
                          ? Op("Erf", {x / std::numbers::sqrt2})
                          : Op("Tanh", {(x + x * x * x * 0.044715) * kRootOfTwoOverPi});
  return x * 0.5 * (curve + 1);
}

Value Silu(Call& /*call*/, Value x) {
  return x * Op("Sigmoid", {x});
}

Value Mish(Call& /*call*/, Value x) {
  return x * Op("Tanh", {Op("Softplus", {x})});
}

Value HardSigmoid(Call& /*call*/, Value x) {
  return Op("HardSigmoid", {x}, {{"alpha", 1.0 / 6}, {"beta", 0.5}});
}

Results HardSwish(Call& call) {
  return Op("HardSwish", {call.Self()});
}

Value Softplus(Call& call, Value x) {
  const Value beta = NumberLike(x, call, 1, "beta", 1);
  const Value scaled = x * beta;
  return Where(Less(NumberLike(x, call, 2, "threshold", 20), scaled), x,
               Op("Softplus", {scaled}) / beta);
}

Value LogSigmoid(Call& /*call*/, Value x) {
  return -Op("Softplus", {-x});
}

// This and the shrinks are arranged so that NaN passes through.
Value Threshold(Call& call, Value x) {
  const Value is_low = Op("LessOrEqual", {x, NumberLike(x, call, 1, "threshold")});
  return Where(is_low, NumberLike(x, call, 2, "value"), x);
}

Results HardShrink(Call& call) {
  const Value x = call.Self();
  const Value bound = ScalarLike(x, call.Float(1, "lambd", 0.5));
  return Where(Op("LessOrEqual", {Op("Abs", {x}), bound}), ScalarLike(x, 0), x);
}

Value SoftShrink(Call& call, Value x) {
  const double bound = call.Float(1, "lambd", 0.5);
  return x - Clip(x, -bound, bound);
}

Value GatedLinearUnit(Call& call, Value x) {
  const int64_t axis = call.Int(1, "dim", -1);
  const Value size = SizeOf(x, axis);
  const Value half = size / 2;
  const Value gate = Op("Sigmoid", {Slice(x, axis, half, size)});
  return Slice(x, axis, Int(x.emitter(), 0), half) * gate;
}

// The input of a softmax, in the dtype of its result.
Value ReadLogits(Call& call) {
  const Value x = call.Self();
  if (const ir::Datum* third = call.Find(2, "dtype"); third != nullptr && third->Is<bool>()) {
    return call.Flag(2, "half_to_float") ? Upcast(x) : x;
  }
  return Cast(x, call.ElementType(2, "dtype", x.dtype()));
}

Value AlongDim(std::string_view name, Call& call, Value x) {
  const Attributes attributes = {
      {"axis", Axis(call.Int(1, "dim"), std::max<int64_t>(x.rank(), 1))}};
  return WithRankOf(Op(name, {AtLeastVector(x)}, attributes), x);
}

Results Softmax(Call& call) {
  return AlongDim("Softmax", call, ReadLogits(call));
}

Results LogSoftmax(Call& call) {
  return AlongDim("LogSoftmax", call, ReadLogits(call));
}

// Gives zeros for a row that is all -inf.
Results SafeSoftmax(Call& call) {
  const Value x = ReadLogits(call);
  const Value is_seen = Not(Equal(x, ScalarLike(x, -std::numeric_limits<double>::infinity())));
  return Where(Any(is_seen, {call.Int(1, "dim")}, true), AlongDim("Softmax", call, x),
               ScalarLike(x, 0));
}

Results Dropout(Call& call) {
  const double probability = call.Float(1, "p");
  if (call.Flag(2, "train", true) && probability != 0) {
    Fail(ErrorCode::kUnsupported, "dropout is random in training; export in eval mode");
  }
  return call.Tensor(0, "input");
}

// Its second result says which elements were kept.
Results NativeDropout(Call& call) {
  const Value x = Dropout(call).values()[0];
  return std::vector{x, Expand(Scalar(call.emitter(), DType::kBool, 1), SizesOf(x))};
}

}  // namespace

std::vector<RuleRow> ActivationRules() {
  return {
      {"_log_softmax", LogSoftmax},
      {"_safe_softmax", SafeSoftmax},
      {"_softmax", Softmax},
      {"alpha_dropout", Dropout},
      {"celu", Upcasting<Celu>},
      {"dropout", Dropout},
      {"elu", Upcasting<Elu>},
      {"feature_alpha_dropout", Dropout},
      {"feature_dropout", Dropout},
      {"gelu", Upcasting<Gelu>},
      {"glu", Upcasting<GatedLinearUnit>},
      {"hardshrink", HardShrink},
      {"hardsigmoid", Upcasting<HardSigmoid>},
      {"hardswish", HardSwish},
      {"hardtanh", HardTanh},
      {"leaky_relu", LeakyRelu},
      {"log_sigmoid", Upcasting<LogSigmoid>},
      {"log_softmax.int", LogSoftmax},
      {"mish", Upcasting<Mish>},
      {"native_dropout", NativeDropout},
      {"prelu", ParametricRelu},
      {"relu", Relu},
      {"relu6", Relu6},
      {"rrelu", RandomizedRelu<1>},
      {"rrelu_with_noise_functional", RandomizedRelu<2>},
      {"selu", Upcasting<Selu>},
      {"silu", Upcasting<Silu>},
      {"softmax.int", Softmax},
      {"softplus", Upcasting<Softplus>},
      {"softshrink", Upcasting<SoftShrink>},
      {"special_log_softmax", LogSoftmax},
      {"special_softmax", Softmax},
      {"threshold", Upcasting<Threshold>},
  };
}

}  // namespace gconv::lower
