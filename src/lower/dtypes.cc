#include "lower/dtypes.h"

#include <algorithm>
#include <array>

#include "base/dtype.h"
#include "base/error.h"
#include "lower/emitter.h"

namespace gconv::lower {
namespace {

// What an operator takes besides f16, f32 and f64. Each includes those before it.
enum class TypeConstraint {
  kFloats,    // Nothing more.
  kSigned,    // i32 and i64.
  kIntegers,  // u32 and u64.
  kBool,      // bool.
  kStandard,  // bf16, and integers of 8 and 16 bits.
  kAnything,  // Floats of 8 bits, at every opset that has them.
};

struct ConstraintRow {
  std::string_view op;
  TypeConstraint constraint;
};

// A row says what ONNX allows and runtimes also have. An operator with no row takes only floats.
constexpr auto kConstraints = std::to_array<ConstraintRow>({
    {"Abs", TypeConstraint::kIntegers},
    {"Add", TypeConstraint::kIntegers},
    {"And", TypeConstraint::kBool},
    {"ArgMax", TypeConstraint::kIntegers},
    {"ArgMin", TypeConstraint::kIntegers},
    {"BitwiseAnd", TypeConstraint::kIntegers},
    {"BitwiseNot", TypeConstraint::kIntegers},
    {"BitwiseOr", TypeConstraint::kIntegers},
    {"BitwiseXor", TypeConstraint::kIntegers},
    {"Cast", TypeConstraint::kAnything},
    {"Clip", TypeConstraint::kIntegers},
    {"Col2Im", TypeConstraint::kIntegers},
    {"Concat", TypeConstraint::kStandard},
    {"CumSum", TypeConstraint::kIntegers},
    {"Div", TypeConstraint::kIntegers},
    {"Equal", TypeConstraint::kBool},
    {"Expand", TypeConstraint::kBool},
    {"Gather", TypeConstraint::kStandard},
    {"GatherElements", TypeConstraint::kStandard},
    {"GatherND", TypeConstraint::kStandard},
    {"Gemm", TypeConstraint::kIntegers},
    {"Greater", TypeConstraint::kIntegers},
    {"GreaterOrEqual", TypeConstraint::kIntegers},
    {"Identity", TypeConstraint::kAnything},
    {"If", TypeConstraint::kAnything},
    {"Less", TypeConstraint::kIntegers},
    {"LessOrEqual", TypeConstraint::kIntegers},
    {"Loop", TypeConstraint::kAnything},
    {"MatMul", TypeConstraint::kIntegers},
    {"Max", TypeConstraint::kIntegers},
    {"Min", TypeConstraint::kIntegers},
    {"Mod", TypeConstraint::kIntegers},
    {"Mul", TypeConstraint::kIntegers},
    {"Neg", TypeConstraint::kSigned},
    {"NonZero", TypeConstraint::kBool},
    {"Not", TypeConstraint::kBool},
    {"Or", TypeConstraint::kBool},
    {"PRelu", TypeConstraint::kIntegers},
    {"Pad", TypeConstraint::kIntegers},
    {"Pow", TypeConstraint::kSigned},
    {"Range", TypeConstraint::kSigned},
    {"ReduceL2", TypeConstraint::kIntegers},
    {"ReduceMax", TypeConstraint::kIntegers},
    {"ReduceMean", TypeConstraint::kIntegers},
    {"ReduceMin", TypeConstraint::kIntegers},
    {"ReduceProd", TypeConstraint::kIntegers},
    {"ReduceSum", TypeConstraint::kIntegers},
    {"Relu", TypeConstraint::kSigned},
    {"Reshape", TypeConstraint::kAnything},
    {"ScatterElements", TypeConstraint::kIntegers},
    {"ScatterND", TypeConstraint::kIntegers},
    {"Shape", TypeConstraint::kAnything},
    {"Sign", TypeConstraint::kIntegers},
    {"Slice", TypeConstraint::kStandard},
    {"Split", TypeConstraint::kStandard},
    {"Squeeze", TypeConstraint::kStandard},
    {"Sub", TypeConstraint::kIntegers},
    {"Tile", TypeConstraint::kBool},
    {"TopK", TypeConstraint::kIntegers},
    {"Transpose", TypeConstraint::kStandard},
    {"Trilu", TypeConstraint::kBool},
    {"Unsqueeze", TypeConstraint::kStandard},
    {"Where", TypeConstraint::kIntegers},
    {"Xor", TypeConstraint::kBool},
});

TypeConstraint ConstraintOf(std::string_view name) {
  const auto* row = std::ranges::find(kConstraints, name, &ConstraintRow::op);
  return row != kConstraints.end() ? row->constraint : TypeConstraint::kFloats;
}

TypeConstraint ConstraintNeededFor(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
    case DType::kFloat32:
    case DType::kFloat64:
      return TypeConstraint::kFloats;
    case DType::kInt32:
    case DType::kInt64:
      return TypeConstraint::kSigned;
    case DType::kUInt32:
    case DType::kUInt64:
      return TypeConstraint::kIntegers;
    case DType::kBool:
      return TypeConstraint::kBool;
    default:
      return IsFloat(dtype) && BitWidth(dtype) <= 8 ? TypeConstraint::kAnything
                                                    : TypeConstraint::kStandard;
  }
}

DType Wider(DType dtype) {
  if (IsFloat(dtype)) {
    return DType::kFloat32;
  }
  if (BitWidth(dtype) < 32) {
    return DType::kInt32;
  }
  return dtype == DType::kUInt32 ? DType::kInt64 : dtype;
}

}  // namespace

DType ComputeDType(std::string_view name, Value x, bool is_data) {
  const TypeConstraint constraint =
      is_data ? ConstraintOf(name) : std::max(ConstraintOf(name), TypeConstraint::kSigned);
  const DType dtype = x.dtype();
  if (dtype == DType::kFloat16 && !x.emitter().has_f16() &&
      constraint < TypeConstraint::kStandard) {
    return DType::kFloat32;
  }
  for (const DType compute_dtype : {dtype, Wider(dtype)}) {
    if (ConstraintNeededFor(compute_dtype) <= constraint) {
      return compute_dtype;
    }
  }
  Fail(ErrorCode::kUnsupported, "ONNX's {} does not take {}. Convert the tensor to floats first.",
       name, DTypeName(dtype));
}

}  // namespace gconv::lower
