#include "prim/bits.h"

#include <vector>

#include "base/dtype.h"
#include "base/error.h"
#include "prim/elementwise.h"
#include "prim/layout.h"

namespace gconv::prim::expr {
namespace {

void RequireFixedWidth(DType dtype) {
  if (BitWidth(dtype) == 0) {
    Fail(ErrorCode::kUnsupported, "gconv stores {} tensors but cannot compute with them",
         DTypeName(dtype));
  }
}

Value BytesOf(Value x) {
  RequireFixedWidth(x.dtype());
  return Reinterpret(x, {DType::kUInt8, {ByteCount(x.dtype(), x.count())}});
}

}  // namespace

Value Reinterpret(Value x, const TensorType& type) {
  RequireFixedWidth(x.dtype());
  RequireFixedWidth(type.dtype);
  const std::optional<int64_t> count = CheckedElementCount(type.shape);
  if (!count || ByteCount(type.dtype, *count) != ByteCount(x.dtype(), x.count())) {
    Fail(ErrorCode::kInvalidInput, "cannot read {} as {}", ToString(x),
         gconv::ToString(type.dtype, type.shape));
  }
  Builder& builder = x.builder();
  const Node& node = builder.node(x.id());
  if (const auto* constant = std::get_if<Constant>(&node.op)) {
    return builder.Constant({type.dtype, type.shape, constant->value.data});
  }
  if (std::holds_alternative<prim::Reinterpret>(node.op)) {
    return Reinterpret({builder, node.operands[0]}, type);
  }
  if (x.dtype() == type.dtype && IsArithmetic(type.dtype)) {
    return Reshape(x, type.shape);
  }
  return builder.Add(prim::Reinterpret{}, {&x, 1}, type);
}

bool IsFloat8OrSubByte(DType dtype) {
  return !IsArithmetic(dtype) && BitWidth(dtype) > 0 && BitWidth(dtype) <= 8;
}

// Both directions compute in f32, which holds a byte exactly and is the fastest dtype on every
// backend.
Value ToBitPatterns(Value x) {
  const int bits = BitWidth(x.dtype());
  const Value bytes = BytesOf(x);
  if (bits == 8) {
    return Reshape(bytes, x.shape());
  }
  const double base = 1 << bits;
  std::vector<Value> columns;
  for (int shift = 0; shift < 8; shift += bits) {
    const Value whole = Cast(Reshape(bytes, {bytes.count(), 1}), DType::kFloat32);
    const auto shifted = [&](int by) {
      return Apply(ElementwiseOp::kFloor, {whole * (1.0 / (1 << by))});
    };
    columns.push_back(Cast(shifted(shift) - shifted(shift + bits) * base, DType::kUInt8));
  }
  const Value patterns = Concat(columns, 1);
  return Reshape(Slice(Reshape(patterns, {patterns.count()}), 0, 0, x.count()), x.shape());
}

Value FromBitPatterns(Value patterns, DType dtype) {
  const int bits = BitWidth(dtype);
  if (bits == 8) {
    return Reinterpret(patterns, {dtype, patterns.shape()});
  }
  const int64_t size = ByteCount(dtype, patterns.count());
  const int64_t per_byte = 8 / bits;
  const Value padded = Pad(Reshape(patterns, {patterns.count()}), 0, 0,
                           size * per_byte - patterns.count(), ScalarLike(patterns, 0));
  const Value rows = Reshape(padded, {size, per_byte});
  const auto column = [&](int64_t i) { return Cast(Slice(rows, 1, i, 1), DType::kFloat32); };
  Value bytes = column(0);
  for (int64_t i = 1; i < per_byte; ++i) {
    bytes = bytes + column(i) * static_cast<double>(1 << (i * bits));
  }
  return Reinterpret(Cast(bytes, DType::kUInt8), {dtype, patterns.shape()});
}

Value AsComputable(Value x) {
  return IsArithmetic(x.dtype()) ? x : BytesOf(x);
}

}  // namespace gconv::prim::expr
