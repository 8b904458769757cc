#include "lower/dtypes.h"

#include <algorithm>
#include <array>

#include "base/dtype.h"
#include "base/error.h"
#include "lower/emitter.h"

namespace gconv::lower {
namespace {

// What an operator takes besides f16, f32 and f64. Each includes those before it.
enum class Takes {
  kFloats,    // Nothing more.
  kSigned,    // i32 and i64.
  kIntegers,  // u32 and u64.
  kBool,      // bool.
  kStandard,  // bf16, and integers of 8 and 16 bits.
  kAnything,  // Floats of 8 bits, at every opset that has them.
};

struct Row {
  std::string_view op;
  Takes takes;
};

// A row says what ONNX allows and runtimes also have. An operator with no row takes only floats.
constexpr auto kRows = std::to_array<Row>({
    {"Abs", Takes::kIntegers},
    {"Add", Takes::kIntegers},
    {"And", Takes::kBool},
    {"ArgMax", Takes::kIntegers},
    {"ArgMin", Takes::kIntegers},
    {"BitwiseAnd", Takes::kIntegers},
    {"BitwiseNot", Takes::kIntegers},
    {"BitwiseOr", Takes::kIntegers},
    {"BitwiseXor", Takes::kIntegers},
    {"Cast", Takes::kAnything},
    {"Clip", Takes::kIntegers},
    {"Col2Im", Takes::kIntegers},
    {"Concat", Takes::kStandard},
    {"CumSum", Takes::kIntegers},
    {"Div", Takes::kIntegers},
    {"Equal", Takes::kBool},
    {"Expand", Takes::kBool},
    {"Gather", Takes::kStandard},
    {"GatherElements", Takes::kStandard},
    {"GatherND", Takes::kStandard},
    {"Gemm", Takes::kIntegers},
    {"Greater", Takes::kIntegers},
    {"GreaterOrEqual", Takes::kIntegers},
    {"Identity", Takes::kAnything},
    {"If", Takes::kAnything},
    {"Less", Takes::kIntegers},
    {"LessOrEqual", Takes::kIntegers},
    {"Loop", Takes::kAnything},
    {"MatMul", Takes::kIntegers},
    {"Max", Takes::kIntegers},
    {"Min", Takes::kIntegers},
    {"Mod", Takes::kIntegers},
    {"Mul", Takes::kIntegers},
    {"Neg", Takes::kSigned},
    {"NonZero", Takes::kBool},
    {"Not", Takes::kBool},
    {"Or", Takes::kBool},
    {"PRelu", Takes::kIntegers},
    {"Pad", Takes::kIntegers},
    {"Pow", Takes::kSigned},
    {"Range", Takes::kSigned},
    {"ReduceL2", Takes::kIntegers},
    {"ReduceMax", Takes::kIntegers},
    {"ReduceMean", Takes::kIntegers},
    {"ReduceMin", Takes::kIntegers},
    {"ReduceProd", Takes::kIntegers},
    {"ReduceSum", Takes::kIntegers},
    {"Relu", Takes::kSigned},
    {"Reshape", Takes::kAnything},
    {"ScatterElements", Takes::kIntegers},
    {"ScatterND", Takes::kIntegers},
    {"Shape", Takes::kAnything},
    {"Sign", Takes::kIntegers},
    {"Slice", Takes::kStandard},
    {"Split", Takes::kStandard},
    {"Squeeze", Takes::kStandard},
    {"Sub", Takes::kIntegers},
    {"Tile", Takes::kBool},
    {"TopK", Takes::kIntegers},
    {"Transpose", Takes::kStandard},
    {"Trilu", Takes::kBool},
    {"Unsqueeze", Takes::kStandard},
    {"Where", Takes::kIntegers},
    {"Xor", Takes::kBool},
});

Takes WhatItTakes(std::string_view name) {
  const auto* row = std::ranges::find(kRows, name, &Row::op);
  return row != kRows.end() ? row->takes : Takes::kFloats;
}

Takes WhatItNeeds(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
    case DType::kFloat32:
    case DType::kFloat64:
      return Takes::kFloats;
    case DType::kInt32:
    case DType::kInt64:
      return Takes::kSigned;
    case DType::kUInt32:
    case DType::kUInt64:
      return Takes::kIntegers;
    case DType::kBool:
      return Takes::kBool;
    default:
      return IsFloat(dtype) && BitWidth(dtype) <= 8 ? Takes::kAnything : Takes::kStandard;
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

DType Carrier(std::string_view name, Value x, bool is_data) {
  const Takes takes = is_data ? WhatItTakes(name) : std::max(WhatItTakes(name), Takes::kSigned);
  const DType dtype = x.dtype();
  if (dtype == DType::kFloat16 && !x.emitter().has_f16() && takes < Takes::kStandard) {
    return DType::kFloat32;
  }
  for (const DType carrier : {dtype, Wider(dtype)}) {
    if (WhatItNeeds(carrier) <= takes) {
      return carrier;
    }
  }
  Fail(ErrorCode::kUnsupported, "ONNX's {} does not take {}. Convert the tensor to floats first.",
       name, DTypeName(dtype));
}

}  // namespace gconv::lower
