// Matrix products and convolutions of 8-bit levels.

#include <array>

#include "prim/elementwise.h"
#include "prim/layout.h"
#include "trace/rules/quantized/exact.h"
#include "trace/rules/quantized/quantized.h"
#include "trace/rules/windows.h"

namespace gconv::trace {
namespace {

// Levels and their zero points, from these inputs, with a scale of 1.
Levels ReadUnscaled(Call& call, size_t index, size_t zero_point) {
  const Value levels = call.Input(index);
  return {levels,
          {Scalar(call.builder(), DType::kFloat32, 1),
           ReadZeroPoint(call, zero_point, levels.dtype())}};
}

// `sums` plus an i32 bias, if there is one.
Value WithBias(Value sums, std::optional<Value> bias) {
  return bias ? Cast(sums, DType::kInt32) + BroadcastTo(*bias, sums.shape()) : sums;
}

// `sums` as levels, whose scale and zero point are inputs `first` and the next. The factors are
// combined in onnxruntime's order, so that the two round alike.
Value Requantize(Call& call, size_t first, const Scaled& sums) {
  const DType dtype = call.Input(first + 1).dtype();
  const Affine affine = ReadPerTensor(call, first, dtype);
  return NearestLevels(Scaled{sums.sums, sums.scale / affine.scale}.Real(), affine.zero_point,
                       dtype);
}

Results MatMulInteger(Call& call) {
  return Cast(ExactProduct(ReadUnscaled(call, 0, 2), ReadUnscaled(call, 1, 3)).sums, DType::kInt32);
}

Results QLinearMatMul(Call& call) {
  return Requantize(call, 6, ExactProduct(ReadOperand(call, 0), ReadOperand(call, 3)));
}

// The product, scaled, plus the float bias that is input `bias`.
Value RealProduct(Call& call, const Levels& left, const Levels& right, size_t bias) {
  const Value product = ExactProduct(left, right).Real();
  const std::optional<Value> addend = call.Optional(bias);
  return addend ? product + BroadcastTo(Widen(*addend), product.shape()) : product;
}

Results MatMulIntegerToFloat(Call& call) {
  return Cast(RealProduct(call, ReadOperand(call, 0, 2, 4), ReadOperand(call, 1, 3, 5), 6),
              call.Input(2).dtype());
}

Results DynamicQuantizeMatMul(Call& call) {
  return RealProduct(call, QuantizeDynamically(call.Input(0)), ReadOperand(call, 1), 4);
}

Results QGemm(Call& call) {
  const auto matrix = [&](size_t first, std::string_view transposed) {
    Levels operand = ReadOperand(call, first);
    operand.levels = Permute(operand.levels, call.Flag(transposed) ? Shape{1, 0} : Shape{0, 1});
    return operand;
  };
  Levels left = matrix(0, "transA");
  left.affine.scale = left.affine.scale * call.Float("alpha", 1);
  Scaled product = ExactProduct(left, matrix(3, "transB"));
  product.sums = WithBias(product.sums, call.Optional(6));
  return call.Optional(7) ? Requantize(call, 7, product) : product.Real();
}

Scaled Convolve(Call& call, const Levels& image, const Levels& weight) {
  const prim::SlidingWindow window = ReadConvWindow(call, image.levels, weight.levels);
  return ExactConvolution(image, weight, window, call.Int("group", 1));
}

Results ConvInteger(Call& call) {
  return Cast(Convolve(call, ReadUnscaled(call, 0, 2), ReadUnscaled(call, 1, 3)).sums,
              DType::kInt32);
}

Results QLinearConv(Call& call) {
  Scaled result = Convolve(call, ReadOperand(call, 0), ReadOperand(call, 3));
  if (const std::optional<Value> bias = call.Optional(8)) {
    result.sums = WithBias(result.sums, AlongAxis(*bias, 1, result.sums.rank()));
  }
  return Requantize(call, 6, result);
}

constexpr auto kIntegerProductRules = std::to_array<RuleRow>({
    {"ConvInteger", ConvInteger},
    {"MatMulInteger", MatMulInteger},
    {"QLinearConv", QLinearConv},
    {"QLinearMatMul", QLinearMatMul},
});

constexpr auto kMicrosoftIntegerProductRules = std::to_array<RuleRow>({
    {"DynamicQuantizeMatMul", DynamicQuantizeMatMul},
    {"MatMulIntegerToFloat", MatMulIntegerToFloat},
    {"QGemm", QGemm},
});

}  // namespace

std::span<const RuleRow> IntegerProductRules() {
  return kIntegerProductRules;
}

std::span<const RuleRow> MicrosoftIntegerProductRules() {
  return kMicrosoftIntegerProductRules;
}

}  // namespace gconv::trace
