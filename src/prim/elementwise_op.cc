#include "prim/elementwise_op.h"

#include <array>
#include <cstddef>

#include "base/dtype.h"
#include "base/error.h"

namespace gconv::prim {
namespace {

constexpr auto kInfo = std::to_array<ElementwiseOpInfo>({
    {ElementwiseOp::kCast, "cast", 1, Operands::kAny},
    {ElementwiseOp::kNeg, "neg", 1, Operands::kNumbers},
    {ElementwiseOp::kAbs, "abs", 1, Operands::kNumbers},
    {ElementwiseOp::kSign, "sign", 1, Operands::kNumbers},
    {ElementwiseOp::kAdd, "add", 2, Operands::kNumbers},
    {ElementwiseOp::kSub, "sub", 2, Operands::kNumbers},
    {ElementwiseOp::kMul, "mul", 2, Operands::kNumbers},
    {ElementwiseOp::kDiv, "div", 2, Operands::kNumbers},
    {ElementwiseOp::kRem, "rem", 2, Operands::kNumbers},
    {ElementwiseOp::kPow, "pow", 2, Operands::kNumbers},
    {ElementwiseOp::kMin, "min", 2, Operands::kNumbers},
    {ElementwiseOp::kMax, "max", 2, Operands::kNumbers},
    {ElementwiseOp::kFloor, "floor", 1, Operands::kFloats},
    {ElementwiseOp::kCeil, "ceil", 1, Operands::kFloats},
    {ElementwiseOp::kRound, "round", 1, Operands::kFloats},
    {ElementwiseOp::kSqrt, "sqrt", 1, Operands::kFloats},
    {ElementwiseOp::kExp, "exp", 1, Operands::kFloats},
    {ElementwiseOp::kExpm1, "expm1", 1, Operands::kFloats},
    {ElementwiseOp::kLog, "log", 1, Operands::kFloats},
    {ElementwiseOp::kLog1p, "log1p", 1, Operands::kFloats},
    {ElementwiseOp::kSin, "sin", 1, Operands::kFloats},
    {ElementwiseOp::kCos, "cos", 1, Operands::kFloats},
    {ElementwiseOp::kTan, "tan", 1, Operands::kFloats},
    {ElementwiseOp::kAsin, "asin", 1, Operands::kFloats},
    {ElementwiseOp::kAcos, "acos", 1, Operands::kFloats},
    {ElementwiseOp::kAtan, "atan", 1, Operands::kFloats},
    {ElementwiseOp::kSinh, "sinh", 1, Operands::kFloats},
    {ElementwiseOp::kCosh, "cosh", 1, Operands::kFloats},
    {ElementwiseOp::kAsinh, "asinh", 1, Operands::kFloats},
    {ElementwiseOp::kAcosh, "acosh", 1, Operands::kFloats},
    {ElementwiseOp::kAtanh, "atanh", 1, Operands::kFloats},
    {ElementwiseOp::kTanh, "tanh", 1, Operands::kFloats},
    {ElementwiseOp::kErf, "erf", 1, Operands::kFloats},
    {ElementwiseOp::kSigmoid, "sigmoid", 1, Operands::kFloats},
    {ElementwiseOp::kAnd, "and", 2, Operands::kBits},
    {ElementwiseOp::kOr, "or", 2, Operands::kBits},
    {ElementwiseOp::kXor, "xor", 2, Operands::kBits},
    {ElementwiseOp::kEqual, "equal", 2, Operands::kAny, true},
    {ElementwiseOp::kLess, "less", 2, Operands::kAny, true},
    {ElementwiseOp::kLessEqual, "less_equal", 2, Operands::kAny, true},
    {ElementwiseOp::kSelect, "select", 3, Operands::kAny},
    {ElementwiseOp::kIndex, "index", 2, Operands::kNumbers},
});

constexpr bool RowsFollowTheEnum() {
  for (size_t i = 0; i < kInfo.size(); ++i) {
    if (static_cast<size_t>(kInfo[i].op) != i) {
      return false;
    }
  }
  return true;
}
static_assert(RowsFollowTheEnum());

}  // namespace

const ElementwiseOpInfo& InfoOf(ElementwiseOp op) {
  return kInfo.at(static_cast<size_t>(op));
}

bool CanFail(ElementwiseOp op, DType dtype) {
  return op == ElementwiseOp::kIndex ||
         (IsInteger(dtype) && (op == ElementwiseOp::kDiv || op == ElementwiseOp::kRem));
}

void ThrowRuntimeError(ElementwiseOp op, int64_t first, int64_t second) {
  if (op == ElementwiseOp::kIndex) {
    Fail(ErrorCode::kInvalidInput, "index {} is out of range for an axis of size {}", first,
         second);
  }
  Fail(ErrorCode::kInvalidInput, "integer division by zero");
}

}  // namespace gconv::prim
