#pragma once

#include <vector>

#include "prim/builder.h"

// Operands broadcast as in NumPy. A plain number takes the other operand's dtype.

namespace gconv::prim::expr {

Value Scalar(Builder& builder, DType dtype, double number);
Value Integer(Builder& builder, int64_t number);
inline Value ScalarLike(Value x, double number) {
  return Scalar(x.builder(), x.dtype(), number);
}

Value Cast(Value x, DType dtype);

// Applies any operation except kCast.
Value Apply(ElementwiseOp op, std::vector<Value> operands);

inline Value operator-(Value x) {
  return Apply(ElementwiseOp::kNeg, {x});
}
inline Value operator+(Value x, Value y) {
  return Apply(ElementwiseOp::kAdd, {x, y});
}
inline Value operator-(Value x, Value y) {
  return Apply(ElementwiseOp::kSub, {x, y});
}
inline Value operator*(Value x, Value y) {
  return Apply(ElementwiseOp::kMul, {x, y});
}
inline Value operator/(Value x, Value y) {
  return Apply(ElementwiseOp::kDiv, {x, y});
}
inline Value operator+(Value x, double y) {
  return x + ScalarLike(x, y);
}
inline Value operator*(Value x, double y) {
  return y == 1 ? x : x * ScalarLike(x, y);
}
inline Value operator/(Value x, double y) {
  return x / ScalarLike(x, y);
}

inline Value Min(Value x, Value y) {
  return Apply(ElementwiseOp::kMin, {x, y});
}
inline Value Max(Value x, Value y) {
  return Apply(ElementwiseOp::kMax, {x, y});
}
inline Value Sqrt(Value x) {
  return Apply(ElementwiseOp::kSqrt, {x});
}
inline Value Equal(Value x, Value y) {
  return Apply(ElementwiseOp::kEqual, {x, y});
}
inline Value Less(Value x, Value y) {
  return Apply(ElementwiseOp::kLess, {x, y});
}
inline Value Not(Value x) {
  return Apply(ElementwiseOp::kXor, {x, Scalar(x.builder(), DType::kBool, 1)});
}
inline Value Select(Value condition, Value x, Value y) {
  return Apply(ElementwiseOp::kSelect, {condition, x, y});
}

inline bool IsHalfPrecision(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16;
}

// Upcasts f16 and bf16 to f32, so that a computation of several steps rounds only once. Other
// dtypes are left as they are.
Value Widen(Value x);

}  // namespace gconv::prim::expr
