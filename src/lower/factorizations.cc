#include "lower/factorizations.h"

#include <vector>

#include "lower/loops.h"
#include "lower/ops.h"
#include "lower/reduce.h"

namespace gconv::lower {
namespace {

using Carried = std::vector<Value>;

// The positions of the rows and of the columns, shaped to broadcast against the matrices.
Value RowPositions(Value matrices) {
  return Unsqueeze(Iota(SizeOf(matrices, -2)), {1});
}

Value ColumnPositions(Value matrices) {
  return Iota(SizeOf(matrices, -1));
}

// One row or column, which keeps its axis.
Value RowAt(Value matrices, Value index) {
  return Gather(matrices, -2, Unsqueeze(index, {0}));
}

Value ColumnAt(Value matrices, Value index) {
  return Gather(matrices, -1, Unsqueeze(index, {0}));
}

Value DiagonalLength(Value matrices) {
  return Min(SizeOf(matrices, -2), SizeOf(matrices, -1));
}

// A vector of `number` for each matrix.
Value VectorsOf(Value number, Value length, Value matrices) {
  std::vector<Value> sizes = SizesOf(matrices);
  sizes.pop_back();
  sizes.back() = length;
  return Expand(number, sizes);
}

// The positions, with `a` and `b` in each other's place.
Value Exchanged(Value positions, Value a, Value b) {
  return Where(Equal(positions, a), b, Where(Equal(positions, b), a, positions));
}

// The vector of reflection `step`: zeros, a 1, and what is stored below the diagonal.
Value Reflector(Value column, Value step) {
  const Value rows = RowPositions(column);
  return Where(Less(step, rows), column, Cast(Equal(rows, step), column.dtype()));
}

Value Reflect(Value matrices, Value reflector, Value scale) {
  return matrices - reflector * (scale * Sum(reflector * matrices, {-2}, true));
}

}  // namespace

Value UpperMask(Value matrices, int64_t offset) {
  return Not(Less(ColumnPositions(matrices), RowPositions(matrices) + static_cast<double>(offset)));
}

Value DiagonalMask(Value matrices) {
  return Equal(RowPositions(matrices), ColumnPositions(matrices));
}

Value Identity(Value size) {
  return Cast(Equal(Unsqueeze(Iota(size), {1}), Iota(size)), DType::kFloat64);
}

Value WithBatchOf(Value x, Value matrices) {
  std::vector<Value> sizes = SizesOf(matrices);
  sizes[Axis(-2, matrices.rank())] = sizes[Axis(-1, matrices.rank())] = Int(x.emitter(), 1);
  return Expand(x, sizes);
}

Value TakeRows(Value matrices, Value order) {
  const Value indices = Expand(Unsqueeze(order, {-1}), SizesOf(matrices));
  return Op("GatherElements", {matrices, indices}, {{"axis", -2}});
}

Value Substitute(Value triangles, Value right, bool is_upper, bool has_unit_diagonal) {
  const Value count = SizeOf(triangles, -1);
  const Value rows = RowPositions(triangles);
  return Repeat(count, {WithBatchOf(right, triangles)}, [&](Value step, const Carried& carried) {
    const Value at = is_upper ? count - step - 1 : step;
    const Value x = carried[0];
    const Value column = ColumnAt(triangles, at);
    const Value solved = has_unit_diagonal ? RowAt(x, at) : RowAt(x, at) / RowAt(column, at);
    const Value is_unsolved = is_upper ? Less(rows, at) : Less(at, rows);
    return Carried{Where(is_unsolved, x - column * solved, Where(Equal(rows, at), solved, x))};
  })[0];
}

Lu Lu::Factor(Value matrices) {
  const Value count = DiagonalLength(matrices);
  const Value rows = RowPositions(matrices);
  const Value columns = ColumnPositions(matrices);
  const auto eliminate = [&](Value step, const Carried& carried) {
    const Value sizes = Op("Abs", {ColumnAt(carried[0], step)});
    const Value candidates = Where(Less(rows, step), ScalarLike(sizes, -1), sizes);
    const Value chosen = Max(Op("ArgMax", {candidates}, {{"axis", -2}, {"keepdims", 0}}), step);
    const Value a = TakeRows(carried[0], Exchanged(Squeeze(rows, {1}), step, chosen));
    const Value column = ColumnAt(a, step);
    const Value pivot = RowAt(column, step);
    const Value ratios = Where(Equal(pivot, ScalarLike(a, 0)), column, column / pivot);
    const Value reduced = Where(Less(step, columns), a - ratios * RowAt(a, step),
                                Where(Equal(columns, step), ratios, a));
    return Carried{Where(Less(step, rows), reduced, a),
                   Where(Equal(Iota(count), step), chosen, carried[1])};
  };
  const Value pivots = VectorsOf(Int(count.emitter(), 0), count, matrices);
  const Carried results = Repeat(count, {matrices, pivots}, eliminate);
  return {results[0], results[1]};
}

Value Lu::RowOrder() const {
  const Value count = SizeOf(factors, -2);
  const Value initial = VectorsOf(Iota(count), count, factors);
  return Repeat(SizeOf(pivots, -1), {initial}, [&](Value step, const Carried& carried) {
    const Value sources = Exchanged(Iota(count), step, ColumnAt(pivots, step));
    return Carried{Op("GatherElements", {carried[0], sources}, {{"axis", -1}})};
  })[0];
}

Value Lu::Solve(Value right, bool transposed) const {
  Value order = RowOrder();
  if (transposed) {
    const Value positions = Expand(ColumnPositions(factors), SizesOf(order));
    order = Op("ScatterElements", {order, order, positions}, {{"axis", -1}});
  }
  const auto permuted = [&](Value x) {
    x = WithBatchOf(x, factors);
    return TakeRows(x, VectorsOf(order, SizeOf(x, -2), x));
  };
  if (transposed) {
    const Value swapped = SwapAxes(factors, -2, -1);
    return permuted(Substitute(swapped, Substitute(swapped, right, false), true, true));
  }
  return Substitute(factors, Substitute(factors, permuted(right), false, true), true);
}

Value Cholesky(Value matrices) {
  const Value columns = ColumnPositions(matrices);
  const auto eliminate = [&](Value step, const Carried& carried) {
    const Value a = carried[0];
    const Value column = ColumnAt(a, step) / Op("Sqrt", {RowAt(ColumnAt(a, step), step)});
    return Carried{Where(Less(step, columns), a - column * SwapAxes(column, -2, -1),
                         Where(Equal(columns, step), column, a))};
  };
  const Value factors = Repeat(SizeOf(matrices, -1), {matrices}, eliminate)[0];
  return Where(UpperMask(factors, 1), ScalarLike(factors, 0), factors);
}

Qr Qr::Factor(Value matrices) {
  const Value count = DiagonalLength(matrices);
  const Value rows = RowPositions(matrices);
  const Value columns = ColumnPositions(matrices);
  const Value zero = ScalarLike(matrices, 0);
  const auto eliminate = [&](Value step, const Carried& carried) {
    const Value a = carried[0];
    const Value column = ColumnAt(a, step);
    const Value head = RowAt(column, step);
    const Value rest = Sum(Where(Less(step, rows), column * column, zero), {-2}, true);
    const Value length = Op("Sqrt", {head * head + rest});
    // A column with nothing below the diagonal is not reflected.
    const Value is_done = Equal(rest, zero);
    const Value image = Where(is_done, head, Where(Less(head, zero), length, -length));
    const Value scale = Where(is_done, zero, (image - head) / image);
    const Value reflector = Reflector(Where(is_done, zero, column / (head - image)), step);
    const Value stored =
        Where(Less(step, rows), reflector, Where(Equal(rows, step), image, column));
    return Carried{Where(Less(step, columns), Reflect(a, reflector, scale),
                         Where(Equal(columns, step), stored, a)),
                   Where(Equal(Iota(count), step), Squeeze(scale, {-1}), carried[1])};
  };
  const Carried results = Repeat(count, {matrices, VectorsOf(zero, count, matrices)}, eliminate);
  return {results[0], results[1]};
}

Value Qr::Apply(Value right) const {
  const Value count = SizeOf(scales, -1);
  return Repeat(count, {WithBatchOf(right, factors)}, [&](Value step, const Carried& carried) {
    const Value at = count - step - 1;
    const Value scale = Unsqueeze(ColumnAt(scales, at), {-1});
    return Carried{Reflect(carried[0], Reflector(ColumnAt(factors, at), at), scale)};
  })[0];
}

}  // namespace gconv::lower
