#pragma once

#include <cstdint>
#include <string_view>

#include "gconv/dtype.h"

namespace gconv::prim {

// Operations on single elements. Unless noted, the operands and the result share one dtype.
// Integers wrap, and floats follow IEEE 754 and C's math library.
enum class ElementwiseOp : uint8_t {
  kCast,  // To any dtype, by the rules in base/elements.h.

  // On floats and integers.
  kNeg,
  kAbs,
  kSign,  // NaN stays NaN.
  kAdd,
  kSub,
  kMul,
  kDiv,  // Integers round towards zero, and a zero divisor is a runtime error.
  kRem,  // Takes the dividend's sign. An integer divisor of zero is a runtime error.
  kPow,  // An integer to a negative power is 0, unless it is 1 or -1.
  kMin,  // Propagates NaN, as kMax does.
  kMax,

  // On floats.
  kFloor,
  kCeil,
  kRound,  // Rounds half to even.
  kSqrt,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  kTanh,
  kErf,
  kSigmoid,

  // On integers and bool, bit by bit.
  kAnd,
  kOr,
  kXor,

  // On any dtype, with a bool result.
  kEqual,
  kLess,
  kLessEqual,

  kSelect,  // (bool condition, if true, if false), on any dtype.

  // (index, size), on i64: the index, counted from the end if it is negative. An out-of-range index
  // is a runtime error. It yields 0, so that a device can continue safely and report it afterwards.
  kIndex,
};

enum class Operands : uint8_t { kAny, kNumbers, kFloats, kBits };

struct ElementwiseOpInfo {
  ElementwiseOp op;
  std::string_view name;
  int arity;
  Operands operands;
  double (*function)(double) = nullptr;  // The definition of a unary op on floats.
  bool returns_bool = false;
};

const ElementwiseOpInfo& InfoOf(ElementwiseOp op);

// Whether `op` can raise a runtime error when its result has this dtype.
bool CanFail(ElementwiseOp op, DType dtype);

// Throws kInvalidInput for an out-of-range index or an integer division by zero. `first` and
// `second` are the operands on which `op` failed.
[[noreturn]] void ThrowRuntimeError(ElementwiseOp op, int64_t first, int64_t second);

}  // namespace gconv::prim
