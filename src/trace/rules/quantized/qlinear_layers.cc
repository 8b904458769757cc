// onnxruntime's operators that dequantise their operands, compute in f32 and quantise the result.

#include <vector>

#include "trace/rules/idioms.h"
#include "trace/rules/pooling.h"
#include "trace/rules/quantized/affine.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

// The numbers of the levels in input `first`, whose scale and zero point come next.
Value ReadReal(Call& call, size_t first) {
  const Value levels = call.Input(first);
  return Dequantize(levels, ReadPerTensor(call, first + 1, levels.dtype()));
}

// x as levels like those of input `like`, with the scale and zero point from input `first` on.
Value AsLevels(Call& call, Value x, size_t first, size_t like = 0) {
  const DType dtype = call.Input(like).dtype();
  return Quantize(x, ReadPerTensor(call, first, dtype), dtype);
}

template <ElementwiseOp Op>
Results Binary(Call& call) {
  return AsLevels(call, Apply(Op, {ReadReal(call, 0), ReadReal(call, 3)}), 6);
}

Results Where(Call& call) {
  return AsLevels(call, Select(call.Input(0), ReadReal(call, 1), ReadReal(call, 4)), 7, 1);
}

Results Sigmoid(Call& call) {
  return AsLevels(call, Apply(ElementwiseOp::kSigmoid, {ReadReal(call, 0)}), 3);
}

Results LeakyRelu(Call& call) {
  const Value x = ReadReal(call, 0);
  return AsLevels(call, Select(Less(x, ScalarLike(x, 0)), x * call.Float("alpha", 0.01), x), 3);
}

// The node says which opset's Softmax it stands for. The older takes all the axes from one on.
Results SoftmaxOf(Call& call) {
  const Value x = ReadReal(call, 0);
  const size_t axis = Axis(call.Int("axis", -1), x.rank());
  if (call.Int("opset") >= 13) {
    return AsLevels(call, Softmax(x, axis, false), 3);
  }
  return AsLevels(call, Reshape(Softmax(AsMatrix(x, axis), 1, false), x.shape()), 3);
}

Results Join(Call& call) {
  std::vector<Value> parts = {ReadReal(call, 2)};
  for (size_t first = 5; call.Optional(first); first += 3) {
    parts.push_back(ReadReal(call, first));
  }
  return AsLevels(call, prim::expr::Concat(parts, Axis(call.Int("axis"), parts[0].rank())), 0, 1);
}

Value AverageGlobally(Call&, Value image) {
  return Average(image, AxesFrom(2, image.rank()));
}

// `Pooling` takes an image with its channels first.
template <Value (*Pooling)(Call&, Value)>
Results Pooled(Call& call) {
  const Value x = ReadReal(call, 0);
  const size_t second = Axis(1, x.rank());
  const size_t channels = call.Flag("channels_last") ? x.rank() - 1 : second;
  return AsLevels(call, MoveAxis(Pooling(call, MoveAxis(x, channels, second)), second, channels),
                  3);
}

}  // namespace

const RuleTable kMicrosoftQLinearRules = {
    {"QLinearAdd", Binary<ElementwiseOp::kAdd>},
    {"QLinearAveragePool", Pooled<AverageWindows>},
    {"QLinearConcat", Join},
    {"QLinearGlobalAveragePool", Pooled<AverageGlobally>},
    {"QLinearLeakyRelu", LeakyRelu},
    {"QLinearMul", Binary<ElementwiseOp::kMul>},
    {"QLinearSigmoid", Sigmoid},
    {"QLinearSoftmax", SoftmaxOf},
    {"QLinearWhere", Where},
};

}  // namespace gconv::trace
