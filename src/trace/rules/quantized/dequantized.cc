#include "trace/rules/quantized/dequantized.h"

#include "trace/rules/idioms.h"
#include "trace/rules/quantized/exact.h"
#include "trace/rules/quantized/primitives.h"

namespace gconv::trace {
namespace {

const Dequantized* LevelsBehind(Value x) {
  return x.builder().NoteOn<Dequantized>(x);
}

// Returns the tensor with scalars as parameters, or with vectors along `axis`. Returns nothing if
// they vary in any other way.
std::optional<QuantizedTensor> WithVectors(const Dequantized* tensor, std::optional<size_t> axis) {
  if (tensor == nullptr) {
    return std::nullopt;
  }
  const auto fits = [&](Value x) {
    return x.count() == 1 || (axis && tensor->blocks[*axis] == 1 && x.count() == x.shape()[*axis]);
  };
  if (!fits(tensor->params.scale) || !fits(tensor->params.zero_point)) {
    return std::nullopt;
  }
  return QuantizedTensor{tensor->levels, tensor->params.Arranged([](Value x) {
                           return Reshape(Widen(x), x.count() == 1 ? Shape{} : Shape{x.count()});
                         })};
}

// `column_axis` is the axis of the weight's levels that the result keeps.
std::optional<Value> MultiplyLevels(Value x, const Dequantized& weight, size_t column_axis) {
  const auto rows = WithVectors(LevelsBehind(x), std::nullopt);
  auto columns = WithVectors(&weight, column_axis);
  if (!rows || !columns) {
    return std::nullopt;
  }
  columns->levels = MoveAxis(columns->levels, column_axis, 1);
  const std::optional<Value> sums = TryIntegerMatMul(*rows, *columns);
  return sums ? std::optional(ScaledSums{*sums, rows->params.scale * columns->params.scale}.Real())
              : std::nullopt;
}

std::optional<Value> MultiplyByBlocks(Value x, const Dequantized& weight, size_t column_axis) {
  const size_t row_axis = 1 - column_axis;
  const Shape& shape = weight.levels.shape();
  if (weight.blocks[column_axis] > 1 && weight.blocks[column_axis] < shape[column_axis]) {
    return std::nullopt;
  }
  const Shape steps = ContiguousStrides(shape);
  const BlockedWeight blocked = {
      .levels = weight.levels,
      .row_step = steps[row_axis],
      .column_step = steps[column_axis],
      .depth = shape[row_axis],
      .columns = shape[column_axis],
      .block_size = weight.blocks[row_axis],
      .params = weight.params.Arranged([&](Value all) { return MoveAxis(all, column_axis, 0); })};
  return TryQuantizedMatMul(Widen(x), blocked, /*may_quantize_input=*/false);
}

}  // namespace

Value MatMulOnLevels(Value left, Value right) {
  const Value expanded = MatMul(left, right);  // This also checks the operands.
  const auto [stored, order] = StripPermute(right);
  const Dequantized* weight = right.rank() == 2 ? LevelsBehind(stored) : nullptr;
  if (weight == nullptr) {
    return expanded;
  }
  std::optional<Value> product = MultiplyLevels(left, *weight, order[1]);
  product = product ? product : MultiplyByBlocks(left, *weight, order[1]);
  return product ? Cast(*product, expanded.dtype()) : expanded;
}

Value ConvOnLevels(Value image, Value weight, const prim::SlidingWindow& window, int64_t groups) {
  const Value expanded = Conv(image, weight, window, groups);  // This also checks the operands.
  const auto pixels = WithVectors(LevelsBehind(image), std::nullopt);
  const auto filters = WithVectors(LevelsBehind(weight), 0);
  const std::optional<Value> sums =
      pixels && filters ? TryIntegerConv(*pixels, *filters, window, groups) : std::nullopt;
  if (!sums) {
    return expanded;
  }
  const Value scale = pixels->params.scale * PerAxis(filters->params.scale, sums->shape(), 1);
  return Cast(ScaledSums{*sums, scale}.Real(), expanded.dtype());
}

std::optional<Value> TakeDequantizedRows(Value table, Value indices) {
  const Dequantized* source = table.rank() == 2 ? LevelsBehind(table) : nullptr;
  if (source == nullptr || table.count() == 0) {
    return std::nullopt;
  }
  const Value rows = CheckIndices(Reshape(indices, {indices.count()}), table.shape()[0]);
  const Value levels = Take(source->levels, rows, 0);
  const QuantParams params = source->params.Arranged([&](Value x) {
    x = Widen(x.shape()[0] == 1 ? x : Take(x, rows / IntegerLike(rows, source->blocks[0]), 0));
    return x.shape()[1] == 1 ? x
                             : Slice(RepeatEach(x, 1, source->blocks[1]), 1, 0, table.shape()[1]);
  });
  Shape shape = indices.shape();
  shape.push_back(table.shape()[1]);
  return Reshape(Cast(Dequantize(levels, params), table.dtype()), shape);
}

}  // namespace gconv::trace
