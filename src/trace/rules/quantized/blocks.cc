// onnxruntime's operators on weights that are packed into bytes and quantised in blocks.

#include <algorithm>
#include <array>
#include <vector>

#include "base/elements.h"
#include "prim/bits.h"
#include "trace/rules/arguments.h"
#include "trace/rules/idioms.h"
#include "trace/rules/quantized/affine.h"
#include "trace/rules/quantized/low_precision.h"
#include "trace/rules/quantized/primitives.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

// bitsandbytes' two codebooks, in the order of MatMulBnb4's quant_type: FP4, then NF4.
constexpr std::array<std::array<double, 16>, 2> kCodebooks = {{
    {0, 1. / 192, 2. / 3, 1, 1. / 3, 1. / 2, 1. / 6, 1. / 4, -0., -1. / 192, -2. / 3, -1, -1. / 3,
     -1. / 2, -1. / 6, -1. / 4},
    {-1, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635,
     -0.18477343022823334, -0.09105003625154495, 0, 0.07958029955625534, 0.16093020141124725,
     0.24611230194568634, 0.33791524171829224, 0.44070982933044434, 0.5626170039176941,
     0.7229568362236023, 1},
}};

int64_t CeilDivide(int64_t count, int64_t size) {
  return (count + size - 1) / size;
}

// An attribute that counts elements.
int64_t ReadSize(Call& call, std::string_view name, std::optional<int64_t> fallback = {}) {
  return Positive(call.Int(name, fallback), name);
}

// The unsigned dtype that has the node's number of bits.
DType ReadLevelDType(Call& call) {
  const int64_t bits = call.Int("bits", 4);
  for (const DType dtype : {DType::kUInt2, DType::kUInt4, DType::kUInt8}) {
    if (BitWidth(dtype) == bits) {
      return dtype;
    }
  }
  Fail(ErrorCode::kUnsupported, "gconv unpacks numbers of 2, 4 or 8 bits, not {}", bits);
}

Value RequireBytes(Value x) {
  if (x.dtype() != DType::kUInt8 || x.rank() == 0) {
    Fail(ErrorCode::kInvalidInput, "it has {} where it needs packed bytes", ToString(x));
  }
  return x;
}

// The levels that are packed into the last axis of `bytes`.
Value PackedLevels(Value bytes, DType dtype) {
  Shape shape = RequireBytes(bytes).shape();
  shape.back() *= 8 / BitWidth(dtype);
  return Reinterpret(bytes, {dtype, shape});
}

// The first `count` of the levels that are packed into each row, in f32.
Value LeadingLevels(Value bytes, DType dtype, int64_t count) {
  const Value levels = PackedLevels(bytes, dtype);
  const Value numbers =
      Cast(dtype == DType::kUInt8 ? levels : ToBitPatterns(levels), DType::kFloat32);
  return Slice(numbers, numbers.rank() - 1, 0, count);
}

// The zero point of packed levels that are given none.
Value MiddleLevel(Call& call, DType dtype) {
  return Scalar(call.builder(), DType::kFloat32, (LimitsOf(dtype).highest + 1) / 2);
}

// MatMulNBits' weight. Its levels are [columns, blocks, block size].
BlockedWeight ReadPackedWeight(Call& call) {
  const int64_t columns = ReadSize(call, "N");
  const int64_t depth = ReadSize(call, "K");
  const int64_t size = ReadSize(call, "block_size");
  const int64_t blocks = CeilDivide(depth, size);
  const DType dtype = ReadLevelDType(call);
  const Value levels = Reshape(PackedLevels(call.Input(1), dtype), {columns, blocks, size});

  QuantParams params = {Reshape(call.Input(2), {columns, blocks}),
                        Reshape(MiddleLevel(call, dtype), {1, 1})};
  if (const std::optional<Value> given = call.Optional(3); given && IsFloat(given->dtype())) {
    params.zero_point = Reshape(Widen(*given), {columns, blocks});
  } else if (given) {
    params.zero_point =
        LeadingLevels(Reshape(*given, {columns, ByteCount(dtype, blocks)}), dtype, blocks);
  }
  return {levels, 1, blocks * size, depth, columns, size, params};
}

// The same in f32, as [columns, depth].
Value ExpandWeight(Call& call, const BlockedWeight& weight) {
  const auto rows = [&](Value x) { return Slice(MergeAxes(x, 1), 1, 0, weight.depth); };
  const QuantParams params = weight.params.Arranged(prim::expr::Widen);
  // This names the block that lends its parameters to each place along the depth.
  if (const std::optional<Value> groups = call.Optional(4)) {
    const Value lenders = Slice(Reshape(*groups, {groups->count()}), 0, 0, weight.depth);
    return Dequantize(rows(weight.levels), params.Arranged([&](Value x) {
      return x.count() == 1 ? x : Take(x, lenders, 1);
    }));
  }
  return rows(Dequantize(weight.levels, params.Arranged([](Value x) { return InsertAxis(x, 2); })));
}

Results MatMulNBits(Call& call) {
  // The lower levels permit f16 or bf16, which would be no faster.
  constexpr int64_t kEightBitAccuracy = 4;
  const bool may_quantize_input = call.Int("accuracy_level", 0) == kEightBitAccuracy;
  if (call.Int("weight_prepacked", 0) != 0 || call.Input(1).count() == 0) {
    Fail(ErrorCode::kUnsupported, "gconv needs its weight to be present, and in the plain layout");
  }
  const Value x = call.Input(0);
  const BlockedWeight weight = ReadPackedWeight(call);
  const bool is_regular = !call.Optional(4) && IsFloat(weight.params.scale.dtype()) &&
                          !(call.Optional(3) && IsFloat(call.Input(3).dtype()));
  std::optional<Value> product =
      is_regular ? TryQuantizedMatMul(Widen(x), weight, may_quantize_input) : std::nullopt;
  product = product ? product : MatMul(Widen(x), Permute(ExpandWeight(call, weight), {1, 0}));
  return Cast(PlusBias(*product, call.Optional(5)), x.dtype());
}

// The two numbers of each byte, as [256, 2]. Unlike ONNX's, the first is in the high bits.
Value ReadCodebook(Call& call) {
  const int64_t kind = call.Int("quant_type");
  if (kind < 0 || kind >= std::ssize(kCodebooks)) {
    Fail(ErrorCode::kUnsupported, "gconv does not know its quant_type {}", kind);
  }
  std::vector<double> pairs;
  for (const double first : kCodebooks[kind]) {
    for (const double second : kCodebooks[kind]) {
      pairs.insert(pairs.end(), {first, second});
    }
  }
  return call.builder().Constant(MakeArray(DType::kFloat32, {std::ssize(pairs) / 2, 2}, pairs));
}

Results MatMulBnb4(Call& call) {
  call.Ignore("training_mode");
  const Shape shape = {ReadSize(call, "N"), ReadSize(call, "K")};
  const int64_t count = shape[0] * shape[1];
  const int64_t size = ReadSize(call, "block_size");
  const Value bytes = Reshape(RequireBytes(call.Input(1)), {CeilDivide(count, 2)});
  const Value pairs = Take(ReadCodebook(call), Cast(bytes, DType::kInt64), 0);
  const Value scales = Reshape(Widen(call.Input(2)), {CeilDivide(count, size)});
  const Value weight = Reshape(
      Slice(Reshape(pairs, {pairs.count()}), 0, 0, count) * PerBlock(scales, {count}, 0, size),
      shape);
  const Value x = call.Input(0);
  return Cast(MatMul(Widen(x), call.Flag("transB", true) ? Permute(weight, {1, 0}) : weight),
              x.dtype());
}

// Only what is gathered is dequantised, since a table may be most of a model.
Results GatherBlockQuantized(Call& call) {
  const bool packed = call.Input(0).dtype() == DType::kUInt8;
  call.Ignore("bits");  // Any other dtype has a width of its own.
  const Value table = packed ? PackedLevels(call.Input(0), ReadLevelDType(call)) : call.Input(0);
  const size_t axis = Axis(call.Int("gather_axis", 0), table.rank());
  const size_t blocked = Axis(call.Int("quantize_axis", 1), table.rank());
  const int64_t size = call.Int("block_size", 128) == 0
                           ? std::max<int64_t>(table.shape()[blocked], 1)
                           : ReadSize(call, "block_size", 128);
  Shape blocks = table.shape();
  blocks[blocked] = CeilDivide(blocks[blocked], size);

  const Value given = call.Input(1);
  const Value indices = CheckIndices(Reshape(given, {given.count()}), table.shape()[axis]);
  const Value levels = Take(table, indices, axis);
  const auto gather = [&](Value x) {
    return Take(x, axis == blocked ? indices / IntegerLike(indices, size) : indices, axis);
  };
  const auto spread = [&](Value x) {
    return axis == blocked ? x : PerBlock(x, levels.shape(), blocked, size);
  };

  QuantParams params = {
      spread(Widen(gather(BroadcastTo(call.Input(2), blocks)))),
      packed ? MiddleLevel(call, table.dtype()) : Scalar(call.builder(), DType::kFloat32, 0)};
  if (const std::optional<Value> zero_points = call.Optional(3)) {
    Shape stored = blocks;
    stored.back() = packed ? ByteCount(table.dtype(), blocks.back()) : blocks.back();
    const Value zeros = Reshape(*zero_points, stored);
    params.zero_point = spread(gather(packed ? LeadingLevels(zeros, table.dtype(), blocks.back())
                                             : Convert(zeros, DType::kFloat32)));
  }
  Shape shape = table.shape();
  shape.insert(shape.erase(shape.begin() + static_cast<int64_t>(axis)), given.shape().begin(),
               given.shape().end());
  return Reshape(Cast(Dequantize(levels, params), call.Input(2).dtype()), shape);
}

}  // namespace

const RuleTable kMicrosoftBlockRules = {
    {"GatherBlockQuantized", GatherBlockQuantized},
    {"MatMulBnb4", MatMulBnb4},
    {"MatMulNBits", MatMulNBits},
};

}  // namespace gconv::trace
