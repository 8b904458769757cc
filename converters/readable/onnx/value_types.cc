#include "converters/readable/onnx/value_types.h"

#include <algorithm>

#include "base/format.h"

namespace gconv::readable::onnx {
namespace {

// Each name is between spaces. The result has the dtype and the rank of the first input,
constexpr std::string_view kKeepType =
    " Abs AveragePool BatchNormalization Clip Concat Cos Dropout Elu Erf Exp Gelu"
    " GlobalAveragePool GlobalMaxPool GroupNormalization HardSigmoid HardSwish Identity"
    " InstanceNormalization LayerNormalization LeakyRelu Log LogSoftmax MaxPool Neg PRelu Pad"
    " RMSNormalization Reciprocal Relu Resize Sigmoid Sin Slice Softmax Softplus Split Sqrt Tanh "
    "Tile"
    " Transpose ";
// or only its dtype,
constexpr std::string_view kKeepDType =
    " Attention Expand Flatten Gather GatherElements GatherND Pow ReduceMax ReduceMean ReduceMin"
    " ReduceSum Reshape Squeeze Unsqueeze ";
// or the dtype that its last two inputs share.
constexpr std::string_view kShareDType = " Add Div MatMul Max Min Mul Sub Where ";

GuessedType TypeOfResult(const ir::Node& node, std::span<const GuessedType> types) {
  const auto input = [&](size_t i) {
    const auto* id = i < node.inputs.size() ? node.inputs[i].As<ir::ValueId>() : nullptr;
    return id != nullptr ? types[Index(*id)] : GuessedType();
  };
  const auto is_in = [&](std::string_view names) {
    return node.op.domain == ir::kOnnxDomain &&
           names.find(Format(" {} ", node.op.name)) != names.npos;
  };
  if (const ir::Datum* to = FindAttribute(node, "to");
      is_in(" Cast ") && to != nullptr && to->Is<int64_t>()) {
    return {DTypeFromCode(*to->As<int64_t>()).value_or(DType::kUndefined), input(0).rank};
  }
  if (is_in(kShareDType)) {
    const GuessedType a = input(node.inputs.size() - 2);
    const GuessedType b = input(node.inputs.size() - 1);
    const bool has_rank = a.rank == b.rank && !is_in(" MatMul Where ");
    return {a.dtype != DType::kUndefined ? a.dtype : b.dtype, has_rank ? a.rank : 0};
  }
  if (is_in(" Conv ConvTranspose Gemm ")) {
    return input(1);
  }
  return is_in(kKeepType)    ? input(0)
         : is_in(kKeepDType) ? GuessedType{input(0).dtype}
                             : GuessedType();
}

}  // namespace

std::vector<GuessedType> GuessTypes(const ir::Function& function, const ir::State& state) {
  std::vector<GuessedType> types;
  for (const ir::Value& value : function.values) {
    const bool is_tensor = value.type.kind == ir::TypeKind::kTensor;
    types.push_back({is_tensor ? value.type.dtype : DType::kUndefined,
                     value.type.shape ? value.type.shape->size() : 0});
  }
  const auto type_of = [&](ir::TensorId id) {
    return GuessedType{state.tensors[id].dtype, state.tensors[id].sizes.size()};
  };
  for (const ir::Weight& weight : function.body().weights) {
    types[Index(weight.value)] = type_of(state.entries[weight.entry].tensor);
  }
  for (const ir::Node& node : function.body().nodes) {
    const ir::Datum* constant = node.op.name == "Constant" ? FindAttribute(node, "value") : nullptr;
    if (!node.outputs.empty() && node.outputs[0] &&
        types[Index(*node.outputs[0])].dtype == DType::kUndefined) {
      types[Index(*node.outputs[0])] = constant != nullptr && constant->Is<ir::TensorId>()
                                           ? type_of(*constant->As<ir::TensorId>())
                                           : TypeOfResult(node, types);
    }
  }
  return types;
}

}  // namespace gconv::readable::onnx
