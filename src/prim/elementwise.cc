#include "prim/elementwise.h"

#include "base/elements.h"
#include "base/error.h"
#include "prim/bits.h"
#include "prim/layout.h"

namespace gconv::prim::expr {
namespace {

bool Accepts(Operands operands, DType dtype) {
  switch (operands) {
    case Operands::kNumbers:
      return dtype != DType::kBool;
    case Operands::kFloats:
      return IsFloat(dtype);
    case Operands::kBits:
      return !IsFloat(dtype);
    default:
      return true;
  }
}

}  // namespace

Value Scalar(Builder& builder, DType dtype, double number) {
  // All-zero bits mean 0 in every float8 and sub-byte dtype that has a 0.
  if (IsFloat8OrSubByte(dtype) && dtype != DType::kFloat8E8M0 && number == 0) {
    return Reinterpret(Scalar(builder, DType::kUInt8, 0), {dtype, {}});
  }
  return builder.Constant(MakeArray<double>(dtype, {}, {number}));
}

Value Integer(Builder& builder, int64_t number) {
  return builder.Constant(MakeArray<int64_t>(DType::kInt64, {}, {number}));
}

Value Cast(Value x, DType dtype) {
  if (x.dtype() == dtype) {
    return x;
  }
  return x.builder().Add(prim::Elementwise{ElementwiseOp::kCast}, {&x, 1}, {dtype, x.shape()});
}

Value Apply(ElementwiseOp op, std::vector<Value> operands) {
  const ElementwiseOpInfo& info = InfoOf(op);
  const DType dtype = operands.back().dtype();
  if (!Accepts(info.operands, dtype)) {
    Fail(ErrorCode::kUnsupported, "{} does not take {}", info.name, DTypeName(dtype));
  }
  Shape shape;
  for (size_t i = 0; i < operands.size(); ++i) {
    const DType expected = op == ElementwiseOp::kSelect && i == 0 ? DType::kBool : dtype;
    if (operands[i].dtype() != expected) {
      Fail(ErrorCode::kInvalidInput, "an operand is {} where {} is needed",
           DTypeName(operands[i].dtype()), DTypeName(expected));
    }
    shape = BroadcastShapes(shape, operands[i].shape());
  }
  for (Value& operand : operands) {
    operand = BroadcastTo(operand, shape);
  }
  return operands[0].builder().Add(prim::Elementwise{op}, operands,
                                   {info.returns_bool ? DType::kBool : dtype, shape});
}

Value Widen(Value x) {
  return IsHalfPrecision(x.dtype()) ? Cast(x, DType::kFloat32) : x;
}

}  // namespace gconv::prim::expr
