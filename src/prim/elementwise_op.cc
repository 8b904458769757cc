#include "prim/elementwise_op.h"

#include <array>
#include <cmath>
#include <cstddef>

#include "base/dtype.h"
#include "base/error.h"

namespace gconv::prim {
namespace {

double Logistic(double x) {
  return 1 / (1 + std::exp(-x));
}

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
    {ElementwiseOp::kFloor, "floor", 1, Operands::kFloats, std::floor},
    {ElementwiseOp::kCeil, "ceil", 1, Operands::kFloats, std::ceil},
    {ElementwiseOp::kRound, "round", 1, Operands::kFloats, std::nearbyint},
    {ElementwiseOp::kSqrt, "sqrt", 1, Operands::kFloats, std::sqrt},
    {ElementwiseOp::kExp, "exp", 1, Operands::kFloats, std::exp},
    {ElementwiseOp::kExpm1, "expm1", 1, Operands::kFloats, std::expm1},
    {ElementwiseOp::kLog, "log", 1, Operands::kFloats, std::log},
    {ElementwiseOp::kLog1p, "log1p", 1, Operands::kFloats, std::log1p},
    {ElementwiseOp::kSin, "sin", 1, Operands::kFloats, std::sin},
    {ElementwiseOp::kCos, "cos", 1, Operands::kFloats, std::cos},
    {ElementwiseOp::kTan, "tan", 1, Operands::kFloats, std::tan},
    {ElementwiseOp::kAsin, "asin", 1, Operands::kFloats, std::asin},
    {ElementwiseOp::kAcos, "acos", 1, Operands::kFloats, std::acos},
    {ElementwiseOp::kAtan, "atan", 1, Operands::kFloats, std::atan},
    {ElementwiseOp::kSinh, "sinh", 1, Operands::kFloats, std::sinh},
    {ElementwiseOp::kCosh, "cosh", 1, Operands::kFloats, std::cosh},
    {ElementwiseOp::kAsinh, "asinh", 1, Operands::kFloats, std::asinh},
    {ElementwiseOp::kAcosh, "acosh", 1, Operands::kFloats, std::acosh},
    {ElementwiseOp::kAtanh, "atanh", 1, Operands::kFloats, std::atanh},
    {ElementwiseOp::kTanh, "tanh", 1, Operands::kFloats, std::tanh},
    {ElementwiseOp::kErf, "erf", 1, Operands::kFloats, std::erf},
    {ElementwiseOp::kSigmoid, "sigmoid", 1, Operands::kFloats, Logistic},
    {ElementwiseOp::kAnd, "and", 2, Operands::kBits},
    {ElementwiseOp::kOr, "or", 2, Operands::kBits},
    {ElementwiseOp::kXor, "xor", 2, Operands::kBits},
    {ElementwiseOp::kEqual, "equal", 2, Operands::kAny, nullptr, true},
    {ElementwiseOp::kLess, "less", 2, Operands::kAny, nullptr, true},
    {ElementwiseOp::kLessEqual, "less_equal", 2, Operands::kAny, nullptr, true},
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
