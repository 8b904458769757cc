// Matmuls and convolutions, with the transpositions and activations around them.

#include "trace/rules/linear.h"

#include "trace/rules/activation.h"
#include "trace/rules/convolution.h"
#include "trace/rules/idioms.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

Results FusedMatMul(Call& call) {
  const auto operand = [&](size_t input, std::string_view batch_flag, std::string_view flag) {
    Value x = call.Input(input);
    if (call.Flag(batch_flag)) {
      x = MoveAxis(x, 0, Axis(-2, x.rank()));
    }
    return call.Flag(flag) && x.rank() > 1 ? MoveAxis(x, x.rank() - 2, x.rank() - 1) : x;
  };
  const Value left = operand(0, "transBatchA", "transA");
  const Value right = operand(1, "transBatchB", "transB");
  const double alpha = call.Float("alpha", 1);
  // The scale may be what keeps the product within f16's range.
  return alpha == 1 ? MatMul(left, right)
                    : Cast(MatMul(Widen(left), Widen(right)) * alpha, left.dtype());
}

Results FusedGemm(Call& call) {
  Activation activation = FindActivation(call.String("activation", ""));
  activation.alpha = call.Float("activation_alpha", activation.alpha);
  activation.beta = call.Float("activation_gamma", call.Float("activation_beta", activation.beta));
  return Cast(activation(Widen(Gemm(call))), call.Input(0).dtype());
}

Results GemmFastGelu(Call& call) {
  const Value product = Plus(MatMul(call.Input(0), call.Input(1)), call.Optional(2));
  return Cast(TanhGelu(Widen(product)), product.dtype());
}

Results FusedConv(Call& call) {
  const Value sum = Plus(Convolve(call, call.Input(0), call.Input(1)), call.Optional(3));
  if (!call.Has("activation")) {
    return sum;
  }
  Activation activation = FindActivation(call.String("activation", ""));
  const std::vector<double> given =
      call.Floats("activation_params").value_or(std::vector<double>());
  activation.alpha = given.empty() ? activation.alpha : given[0];
  activation.beta = given.size() < 2 ? activation.beta : given[1];
  return Cast(activation(Widen(sum)), sum.dtype());
}

// The weight has its channels last too.
Results NhwcConv(Call& call) {
  const auto channels_first = [&](size_t input) {
    const Value x = call.Input(input);
    return MoveAxis(x, Axis(-1, x.rank()), Axis(1, x.rank()));
  };
  const Value image = channels_first(0);
  return MoveAxis(Convolve(call, image, channels_first(1)), 1, image.rank() - 1);
}

}  // namespace

const RuleTable kFusedLinearRules = {
    {"FusedConv", FusedConv},       {"FusedGemm", FusedGemm}, {"FusedMatMul", FusedMatMul},
    {"GemmFastGelu", GemmFastGelu}, {"NhwcConv", NhwcConv},   {"TransposeMatMul", FusedMatMul},
};

}  // namespace gconv::trace
