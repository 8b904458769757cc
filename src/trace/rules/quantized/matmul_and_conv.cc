// Matmuls and convolutions of 8-bit quantised tensors.

#include "trace/rules/idioms.h"
#include "trace/rules/quantized/exact.h"
#include "trace/rules/rules.h"
#include "trace/rules/windows.h"

namespace gconv::trace {
namespace {

// Levels and their zero points, from these inputs, with a scale of 1.
QuantizedTensor ReadUnscaled(Call& call, size_t index, size_t zero_point) {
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
Value Requantize(Call& call, size_t first, const ScaledSums& sums) {
  const DType dtype = call.Input(first + 1).dtype();
  const QuantParams params = ReadPerTensor(call, first, dtype);
  return NearestLevels(ScaledSums{sums.sums, sums.scale / params.scale}.Real(), params.zero_point,
                       dtype);
}

Results MatMulInteger(Call& call) {
  return Cast(ExactMatMul(ReadUnscaled(call, 0, 2), ReadUnscaled(call, 1, 3)).sums, DType::kInt32);
}

Results QLinearMatMul(Call& call) {
  return Requantize(call, 6, ExactMatMul(ReadOperand(call, 0), ReadOperand(call, 3)));
}

// The matmul, scaled, plus the float bias that is input `bias`.
Value RealMatMul(Call& call, const QuantizedTensor& left, const QuantizedTensor& right,
                 size_t bias) {
  return PlusBias(ExactMatMul(left, right).Real(), call.Optional(bias));
}

Results MatMulIntegerToFloat(Call& call) {
  return Cast(RealMatMul(call, ReadOperand(call, 0, 2, 4), ReadOperand(call, 1, 3, 5), 6),
              call.Input(2).dtype());
}

Results DynamicQuantizeMatMul(Call& call) {
  return RealMatMul(call, QuantizeDynamically(call.Input(0)), ReadOperand(call, 1), 4);
}

Results QGemm(Call& call) {
  const auto matrix = [&](size_t first, std::string_view transposed) {
    QuantizedTensor operand = ReadOperand(call, first);
    operand.levels = Permute(operand.levels, call.Flag(transposed) ? Shape{1, 0} : Shape{0, 1});
    return operand;
  };
  QuantizedTensor left = matrix(0, "transA");
  left.params.scale = left.params.scale * call.Float("alpha", 1);
  ScaledSums product = ExactMatMul(left, matrix(3, "transB"));
  product.sums = WithBias(product.sums, call.Optional(6));
  return call.Optional(7) ? Requantize(call, 7, product) : product.Real();
}

ScaledSums Convolve(Call& call, const QuantizedTensor& image, const QuantizedTensor& weight) {
  const prim::SlidingWindow window = ReadConvWindow(call, image.levels, weight.levels);
  return ExactConvolution(image, weight, window, call.Int("group", 1));
}

Results ConvInteger(Call& call) {
  return Cast(Convolve(call, ReadUnscaled(call, 0, 2), ReadUnscaled(call, 1, 3)).sums,
              DType::kInt32);
}

Results QLinearConv(Call& call) {
  ScaledSums result = Convolve(call, ReadOperand(call, 0), ReadOperand(call, 3));
  if (const std::optional<Value> bias = call.Optional(8)) {
    result.sums = WithBias(result.sums, AlongAxis(*bias, 1, result.sums.rank()));
  }
  return Requantize(call, 6, result);
}

}  // namespace

const RuleTable kIntegerMatMulRules = {
    {"ConvInteger", ConvInteger},
    {"MatMulInteger", MatMulInteger},
    {"QLinearConv", QLinearConv},
    {"QLinearMatMul", QLinearMatMul},
};

const RuleTable kMicrosoftIntegerMatMulRules = {
    {"DynamicQuantizeMatMul", DynamicQuantizeMatMul},
    {"MatMulIntegerToFloat", MatMulIntegerToFloat},
    {"QGemm", QGemm},
};

}  // namespace gconv::trace
