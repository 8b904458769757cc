#include "trace/rules/activation.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <numbers>

#include "trace/rules/arguments.h"
#include "trace/rules/idioms.h"
#include "trace/rules/rules.h"
#include "trace/traced.h"

namespace gconv::trace {
namespace {

Value IfNegative(Value x, Value replacement) {
  return Select(Less(x, ScalarLike(x, 0)), replacement, x);
}

Value Relu(Value x) {
  return Max(x, ScalarLike(x, 0));
}

Value Sigmoid(Value x) {
  return Apply(ElementwiseOp::kSigmoid, {x});
}

Value Tanh(Value x) {
  return Apply(ElementwiseOp::kTanh, {x});
}

// The definition, log(exp(x) + 1), overflows for x near 100.
Value Softplus(Value x) {
  return Relu(x) + Apply(ElementwiseOp::kLog1p, {Apply(ElementwiseOp::kExp, {-Abs(x)})});
}

Value Softsign(Value x) {
  return x / (Abs(x) + 1);
}

Value Mish(Value x) {
  return x * Tanh(Softplus(x));
}

Value HardSigmoid(Value x, double alpha, double beta) {
  return Clamp(x * alpha + beta, 0, 1);
}

Value HardSwish(Value x) {
  return x * HardSigmoid(x, 1.0 / 6, 0.5);
}

Value LeakyRelu(Value x, double alpha, double) {
  return IfNegative(x, x * alpha);
}

Value ThresholdedRelu(Value x, double alpha, double) {
  return Select(Less(ScalarLike(x, alpha), x), x, ScalarLike(x, 0));
}

Value Elu(Value x, double alpha, double) {
  return IfNegative(x, Apply(ElementwiseOp::kExpm1, {x}) * alpha);
}

Value Celu(Value x, double alpha, double) {
  return IfNegative(x, Apply(ElementwiseOp::kExpm1, {x / alpha}) * alpha);
}

Value Selu(Value x, double alpha, double gamma) {
  return Elu(x, alpha, 0) * gamma;
}

template <Value (*Function)(Value)>
Value WithoutParameters(Value x, double, double) {
  return Function(x);
}

constexpr Activation kCelu = {"Celu", Celu, 1, 1};
constexpr Activation kElu = {"Elu", Elu, 1, 1};
constexpr Activation kHardSigmoid = {"HardSigmoid", HardSigmoid, 2, 0.2, 0.5};
constexpr Activation kHardSwish = {"HardSwish", WithoutParameters<HardSwish>};
constexpr Activation kLeakyRelu = {"LeakyRelu", LeakyRelu, 1, 0.01};
constexpr Activation kMish = {"Mish", WithoutParameters<Mish>};
constexpr Activation kRelu = {"Relu", WithoutParameters<Relu>};
constexpr Activation kSelu = {"Selu", Selu, 2, 1.67326319217681885, 1.05070102214813232};
constexpr Activation kSoftplus = {"Softplus", WithoutParameters<Softplus>};
constexpr Activation kSoftsign = {"Softsign", WithoutParameters<Softsign>};
constexpr Activation kThresholdedRelu = {"ThresholdedRelu", ThresholdedRelu, 1, 1};

constexpr auto kActivations = std::to_array<Activation>({
    kElu,
    kHardSigmoid,
    kHardSwish,
    kLeakyRelu,
    kRelu,
    kSelu,
    kSoftplus,
    kSoftsign,
    kThresholdedRelu,
    {"Affine", [](Value x, double alpha, double beta) { return x * alpha + beta; }, 2, 1, 0},
    {"Clip", Clamp, 2, -kInfinity, kInfinity},
    {"ScaledTanh", [](Value x, double alpha, double beta) { return Tanh(x * beta) * alpha; }, 2, 1,
     1},
    {"Sigmoid", WithoutParameters<Sigmoid>},
    {"Tanh", WithoutParameters<Tanh>},
});

// A rule that computes in at least f32, and rounds once.
template <Value (*Function)(Call&, Value)>
Results Widened(Call& call) {
  return Cast(Function(call, Widen(call.Input(0))), call.Input(0).dtype());
}

template <const Activation& Kind>
Value WithAttributes(Call& call, Value x) {
  const std::string_view second = Kind.name == "Selu" ? "gamma" : "beta";
  return Kind.apply(x, Kind.parameter_count > 0 ? call.Float("alpha", Kind.alpha) : 0,
                    Kind.parameter_count > 1 ? call.Float(second, Kind.beta) : 0);
}

template <const Activation& Kind>
constexpr RuleRow kRowOf = {Kind.name, Widened<WithAttributes<Kind>>};

Value PRelu(Call& call, Value x) {
  return IfNegative(x, x * Widen(call.Input(1)));
}

Value Gelu(Call& call, Value x) {
  constexpr auto kForms =
      std::to_array<Choice<Value (*)(Value)>>({{"none", ExactGelu}, {"tanh", TanhGelu}});
  return Choose(call, "approximate", "none", kForms)(x);
}

Value SwishOf(Call& call, Value x) {
  return Swish(x, call.Float("alpha", 1));
}

// The definition would round the attributes to the input's dtype, which may be an integer.
Results Shrink(Call& call) {
  const DType dtype = call.Input(0).dtype();
  const Value x = IsFloat(dtype) ? Widen(call.Input(0)) : Cast(call.Input(0), DType::kFloat64);
  const double bias = call.Float("bias", 0);
  const Value bound = ScalarLike(x, call.Float("lambd", 0.5));
  const Value above = Select(Less(bound, x), x + -bias, ScalarLike(x, 0));
  return Cast(Select(Less(x, -bound), x + bias, above), dtype);
}

Results Dropout(Call& call) {
  call.Ignore("ratio");
  call.Ignore("seed");
  const std::optional<Value> ratio = call.Optional(1);
  const auto is_zero = [&](size_t input) {
    return ToVector<double>(call.Known(input)) == std::vector{0.0};
  };
  if (call.Optional(2) && !is_zero(2) && !(ratio && is_zero(1))) {
    throw NeedsHost{};  // The host draws the mask.
  }
  const Value x = call.Input(0);
  const Value keep = Scalar(call.builder(), call.opset() < 10 ? x.dtype() : DType::kBool, 1);
  return std::vector{x, BroadcastTo(keep, x.shape())};
}

}  // namespace

Activation FindActivation(std::string_view name) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  const auto found = std::ranges::find_if(kActivations, [&](const Activation& activation) {
    return std::ranges::equal(activation.name, name, {}, lower, lower);
  });
  if (found == kActivations.end()) {
    Fail(ErrorCode::kUnsupported, "gconv does not support its activation {}", Quote(name));
  }
  return *found;
}

Value ExactGelu(Value x) {
  return x * 0.5 * (Apply(ElementwiseOp::kErf, {x * (1 / std::numbers::sqrt2)}) + 1);
}

Value TanhGelu(Value x) {
  const Value inner = (x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi);
  return x * 0.5 * (Tanh(inner) + 1);
}

Value Swish(Value x, double alpha) {
  return x * Sigmoid(x * alpha);
}

const RuleTable kActivationRules = {
    kRowOf<kCelu>,
    kRowOf<kElu>,
    kRowOf<kHardSigmoid>,
    kRowOf<kHardSwish>,
    kRowOf<kLeakyRelu>,
    kRowOf<kMish>,
    kRowOf<kRelu>,
    kRowOf<kSelu>,
    kRowOf<kSoftplus>,
    kRowOf<kSoftsign>,
    kRowOf<kThresholdedRelu>,
    {"Dropout", Dropout},
    {"Gelu", Widened<Gelu>},
    {"PRelu", Widened<PRelu>},
    {"Shrink", Shrink},
    {"Swish", Widened<SwishOf>},
};

}  // namespace gconv::trace
