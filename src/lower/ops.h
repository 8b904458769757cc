#pragma once

#include <cstdint>
#include <vector>

#include "lower/emitter.h"
#include "lower/value.h"

// The building blocks of rules, besides Op. Each adds no node if it would change nothing, and
// gives a constant where sizes are known. An axis may count from the end.

namespace gconv::lower {

// Constants.

Value Int(Emitter& emitter, int64_t number);                           // An i64 of rank 0.
Value Ints(Emitter& emitter, const Shape& numbers);                    // An i64 of rank 1.
std::vector<Value> IntValues(Emitter& emitter, const Shape& numbers);  // An Int for each.
Value Scalar(Emitter& emitter, DType dtype, double number);
Value ScalarLike(Value x, double number);

// Branches.

// Throws kBadFile unless the regions' results have the same dtypes and ranks.
std::vector<Value> If(Value predicate, const Region& then, const Region& otherwise);

// Dtypes.

Value Cast(Value x, DType dtype);
Value Upcast(Value x);   // f16 and bf16 to f32, in which PyTorch computes them.
Value ToFloat(Value x);  // Integers and bools to f32.
Value ToBool(Value x);

// The dtypes that Upcast and ToFloat give.
DType UpcastDType(DType dtype);
DType FloatDType(DType dtype);

// Arithmetic, which broadcasts. Both sides have one dtype, and a number takes that of the other
// side. Dividing integers truncates.

Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
Value operator+(Value a, double b);
Value operator-(Value a, double b);
Value operator*(Value a, double b);
Value operator/(Value a, double b);
Value operator-(double a, Value b);
Value operator/(double a, Value b);
Value operator-(Value x);
Value FloorDivide(Value a, Value b);  // Python's // and %.
Value Remainder(Value a, Value b);
Value Truncate(Value x);  // Towards zero, for floats.
Value Log1p(Value x);
Value Sinc(Value x);
Value Hypot(Value a, Value b);
Value Atan2(Value y, Value x);
Value LogAddExp(Value a, Value b);
Value IsNegative(Value x);  // For floats, of which -0 is.
Value CopySign(Value magnitude, Value sign);
Value Min(Value a, Value b);
Value Max(Value a, Value b);
Value Equal(Value a, Value b);
Value NotEqual(Value a, Value b);
Value Less(Value a, Value b);
Value Not(Value x);
Value Where(Value condition, Value then, Value otherwise);

// Sizes.

Shape AxesFrom(Value x, int64_t first = 0);  // The axes of `x` from `first` on.
Value SizeOf(Value x, int64_t axis);
std::vector<Value> SizesOf(Value x);
std::vector<Value> SizesOf(Value x, const Shape& axes);
Value Product(Emitter& emitter, const std::vector<Value>& sizes);
Value Pack(Emitter& emitter, const std::vector<Value>& sizes);  // As one tensor of rank 1.

// Shapes.

Value Reshape(Value x, const std::vector<Value>& sizes);  // One may be -1; a 0 means 0.
Value Reshape(Value x, const Shape& sizes);
Value Flatten(Value x, int64_t first = 0, int64_t last = -1);  // Both ends are included.
Value Expand(Value x, const std::vector<Value>& sizes);        // Broadcasts both ways.
Value Transpose(Value x, const Shape& order);
Value InverseTranspose(Value x, const Shape& order);
Value SwapAxes(Value x, int64_t a, int64_t b);
Value MoveAxis(Value x, int64_t from, int64_t to);
Value Unsqueeze(Value x, const Shape& axes);  // The axes are the result's.
Value Squeeze(Value x, const Shape& axes);
Value Concat(const std::vector<Value>& parts, int64_t axis);
Value Slice(Value x, int64_t axis, Value start, Value end, int64_t step = 1);  // As ONNX's.
Value Slice(Value x, int64_t axis, int64_t start, int64_t end, int64_t step = 1);
Value Gather(Value x, int64_t axis, Value indices);

// New tensors.

Value Iota(Value count);  // The i64s from 0 up to `count`.

}  // namespace gconv::lower
