// Operators that copy elements to places that depend only on sizes.

#include <algorithm>
#include <limits>
#include <optional>
#include <vector>

#include "base/error.h"
#include "lower/rearrange.h"
#include "lower/reduce.h"
#include "lower/rules/rules.h"
#include "lower/rules/spatial.h"

namespace gconv::lower {
namespace {

Value ReadPositive(Call& call, size_t position, std::string_view name) {
  const Value number = call.Size(position, name);
  if (number.AsInt().value_or(1) < 1) {
    Fail(ErrorCode::kBadFile, "{} is {}, and must be positive", name, *number.AsInt());
  }
  return number;
}

template <bool kIsUpper>
Results Triangle(Call& call) {
  return Op("Trilu", {call.Self(), call.Size(1, "diagonal", 0)}, {{"upper", kIsUpper}});
}

Results Difference(Call& call) {
  const int64_t order = call.Int(1, "n", 1);
  const int64_t axis = call.Int(2, "dim", -1);
  constexpr int64_t kHighestOrder = 64;
  if (order > kHighestOrder) {
    Fail(ErrorCode::kUnsupported, "the order is {}, and at most {} is supported", order,
         kHighestOrder);
  }
  std::vector<Value> parts;
  for (const std::optional<Value>& part :
       {call.OptionalTensor(3, "prepend"), std::optional(call.Self()),
        call.OptionalTensor(4, "append")}) {
    if (part) {
      parts.push_back(*part);
    }
  }
  Value x = order == 0 ? call.Self() : Concat(PromoteTensors(parts), axis);
  for (int64_t i = 0; i < order; ++i) {
    const Value later = Slice(x, axis, 1, std::numeric_limits<int64_t>::max());
    const Value earlier = Slice(x, axis, 0, -1);
    x = x.dtype() == DType::kBool ? Op("Xor", {later, earlier}) : later - earlier;
  }
  return x;
}

// Each index of `counts`, as many times as its count.
Value RepeatIndices(Call& call, Value counts) {
  counts = Cast(counts, DType::kInt64);
  const Value total = call.Has(kKeyword, "output_size") ? call.Size(kKeyword, "output_size")
                                                        : Sum(counts, {0}, false);
  return CountReached(Op("CumSum", {counts, Int(call.emitter(), 0)}), total);
}

Results RepeatedIndices(Call& call) {
  const Value counts = call.Tensor(0, "repeats");
  return Cast(RepeatIndices(call, counts), counts.dtype());
}

Results RepeatInterleave(Call& call) {
  const Value x = call.Has(2, "dim") ? call.Self() : Flatten(call.Self());
  const int64_t axis = call.Int(2, "dim", 0);
  const Operand counts = call.TensorOrNumber(1, "repeats");
  if (counts.is_number) {
    call.Ignore(kKeyword, "output_size");
    return RepeatEach(x, axis, counts.value);
  }
  const Value indices = RepeatIndices(call, Expand(counts.value, {SizeOf(x, axis)}));
  return Gather(x, axis, indices);
}

Results PixelShuffle(Call& call) {
  const Value x = call.Self();
  const Value factor = ReadPositive(call, 1, "upscale_factor");
  // [c, i, j, h, w] becomes [c, h, i, w, j].
  const Value split = SplitAxis(x, -3, {SizeOf(x, -3) / factor / factor, factor, factor});
  const Value moved = MoveAxis(MoveAxis(split, -3, -1), -4, -3);
  return Flatten(Flatten(moved, -4, -3), -2);
}

Results PixelUnshuffle(Call& call) {
  const Value x = call.Self();
  const Value factor = ReadPositive(call, 1, "downscale_factor");
  const Value rows = SplitAxis(x, -2, {SizeOf(x, -2) / factor, factor});
  const Value split = SplitAxis(rows, -1, {SizeOf(x, -1) / factor, factor});
  return Flatten(MoveAxis(MoveAxis(split, -3, -4), -1, -3), -5, -3);
}

Results ChannelShuffle(Call& call) {
  const Value x = call.Self();
  const Value groups = ReadPositive(call, 1, "groups");
  return Flatten(SwapAxes(SplitAxis(x, 1, {groups, SizeOf(x, 1) / groups}), 1, 2), 1, 2);
}

// The arguments of im2col and col2im, which start at `position`.
struct Patches {
  Patches(Call& call, size_t position)
      : kernel(PerAxis(call, position, "kernel_size", 2, 1)),
        dilations(PerAxis(call, position + 1, "dilation", 2, 1)),
        padding(PerAxis(call, position + 2, "padding", 2, 0)),
        strides(PerAxis(call, position + 3, "stride", 2, 1)) {}

  Shape kernel;
  Shape dilations;
  Shape padding;
  Shape strides;
};

Results ImageToColumns(Call& call) {
  const Value x = call.Self();
  Emitter& emitter = x.emitter();
  const Patches patches(call, 1);
  Value result = PadLast(x, JoinPads(patches.padding, patches.padding), ScalarLike(x, 0));
  for (int64_t i = 0; i < 2; ++i) {
    result = Windows(result, i - 2, Int(emitter, patches.kernel[i]),
                     Int(emitter, patches.strides[i]), Int(emitter, patches.dilations[i]));
  }
  // [c, h, i, w, j] becomes [c, i, j, h, w].
  return Flatten(Flatten(MoveAxis(MoveAxis(result, -3, -4), -1, -3), -5, -3), -2);
}

Results ColumnsToImage(Call& call) {
  const Value x = call.Self();
  Emitter& emitter = x.emitter();
  const Patches patches(call, 2);
  const Inputs inputs = {AddBatch(x, 1), Pack(emitter, call.Sizes(1, "output_size")),
                         Ints(emitter, patches.kernel)};
  const Attributes attributes = {{"dilations", patches.dilations},
                                 {"pads", JoinPads(patches.padding, patches.padding)},
                                 {"strides", patches.strides}};
  const Value images = Op("Col2Im", inputs, attributes);
  return x.rank() == 2 ? Squeeze(images, {0}) : images;
}

// Matrices with the last axis of `x` on a diagonal, and zeros elsewhere.
Value OnDiagonal(Value x, int64_t offset) {
  const Value shift = Int(x.emitter(), offset);
  const Value zero = Int(x.emitter(), 0);
  const Value fill = ScalarLike(x, 0);
  const Value columns = PadLast(x, {Max(shift, zero), Max(-shift, zero)}, fill);
  const Value positions = Iota(SizeOf(columns, -1));
  return Where(Equal(Unsqueeze(positions, {1}) + shift, positions), Unsqueeze(columns, {-2}), fill);
}

Results EmbedDiagonal(Call& call) {
  const Value matrices = OnDiagonal(call.Self(), call.Int(1, "offset", 0));
  const int64_t first = Axis(call.Int(2, "dim1", -2), matrices.rank());
  const int64_t second = Axis(call.Int(3, "dim2", -1), matrices.rank());
  const Value ordered = first < second ? matrices : SwapAxes(matrices, -2, -1);
  return MoveAxis(MoveAxis(ordered, -2, std::min(first, second)), -1, std::max(first, second));
}

Results EmbedOrTakeDiagonal(Call& call) {
  const Value x = call.Self();
  const int64_t offset = call.Int(1, "diagonal", 0);
  return x.rank() == 1 ? OnDiagonal(x, offset) : Diagonal(x, 0, 1, offset);
}

Results FillDiagonal(Call& call) {
  const Value x = call.Self();
  if (x.rank() != 2 || call.Flag(2, "wrap", false)) {
    Fail(ErrorCode::kUnsupported, "gconv fills only the first diagonal of a matrix");
  }
  const Value is_on = Equal(Unsqueeze(Iota(SizeOf(x, 0)), {1}), Iota(SizeOf(x, 1)));
  return Where(is_on, Cast(call.Tensor(1, "fill_value"), x.dtype()), x);
}

Results EmbedFlatDiagonal(Call& call) {
  return OnDiagonal(Flatten(call.Self()), call.Int(1, "offset", 0));
}

Results ScatterDiagonal(Call& call) {
  const Value x = call.Self();
  const Value all = Reshape(Iota(Product(call.emitter(), SizesOf(x))), SizesOf(x));
  const Value places =
      Diagonal(all, call.Int(3, "dim1", 0), call.Int(4, "dim2", 1), call.Int(2, "offset", 0));
  const Value source = Flatten(Cast(call.Tensor(1, "src"), x.dtype()));
  return Reshape(Op("ScatterElements", {Flatten(x), Flatten(places), source}), SizesOf(x));
}

}  // namespace

std::vector<RuleRow> ReorderingRules() {
  return {
      {"channel_shuffle", ChannelShuffle},
      {"col2im", ColumnsToImage},
      {"diag", EmbedOrTakeDiagonal},
      {"diag_embed", EmbedDiagonal},
      {"diagflat", EmbedFlatDiagonal},
      {"diagonal_scatter", ScatterDiagonal},
      {"diff", Difference},
      {"fill_diagonal", FillDiagonal},
      {"im2col", ImageToColumns},
      {"native_channel_shuffle", ChannelShuffle},
      {"pixel_shuffle", PixelShuffle},
      {"pixel_unshuffle", PixelUnshuffle},
      {"repeat_interleave.Tensor", RepeatedIndices},
      {"repeat_interleave.self_Tensor", RepeatInterleave},
      {"repeat_interleave.self_int", RepeatInterleave},
      {"tril", Triangle<false>},
      {"triu", Triangle<true>},
  };
}

}  // namespace gconv::lower
