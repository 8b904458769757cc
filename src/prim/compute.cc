#include "prim/compute.h"

#include <algorithm>
#include <array>

#include "base/dtype.h"
#include "base/error.h"
#include "prim/elementwise.h"
#include "prim/interpreter.h"
#include "prim/layout.h"

namespace gconv::prim::expr {
namespace {

void RequireFloat(Value x) {
  if (!IsFloat(x.dtype())) {
    Fail(ErrorCode::kUnsupported, "it takes floats, not {}", ToString(x));
  }
}

Value Zeros(Value like, const Shape& shape) {
  return BroadcastTo(ScalarLike(like, 0), shape);
}

// Reshapes x to a matrix in which each row holds the axes from `axis` on.
Value AsRows(Value x, size_t axis) {
  const std::span shape = x.shape();
  return Reshape(x, {ElementCount(shape.first(axis)), ElementCount(shape.subspan(axis))});
}

// Applies a primitive that keeps the length of each row, along `axis`.
Value ByRows(Op op, Value x, size_t axis, DType dtype) {
  const size_t last = x.rank() - 1;
  const Value moved = MoveAxis(x, axis, last);
  const Value rows = AsRows(moved, last);
  const Value result = x.builder().Add(std::move(op), {&rows, 1}, {dtype, rows.shape()});
  return MoveAxis(Reshape(result, moved.shape()), last, axis);
}

// Returns x as a matrix in which each row holds `axes`, and x's shape with those axes set to 1.
std::pair<Value, Shape> RowsOver(Value x, std::span<const size_t> axes) {
  Shape order;
  Shape reduced = x.shape();
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      order.push_back(static_cast<int64_t>(axis));
    } else {
      reduced[axis] = 1;
    }
  }
  const size_t kept = order.size();
  order.insert(order.end(), axes.begin(), axes.end());
  return {AsRows(Permute(x, order), kept), reduced};
}

// Returns the output shape [batch, features, ...] of a convolution or pooling of x.
Shape WindowOutputShape(Value x, const SlidingWindow& window, int64_t features) {
  CheckWindow(x, window);
  Shape shape = {x.shape()[0], features};
  for (size_t axis = 0; axis < window.sizes.size(); ++axis) {
    const int64_t padded = x.shape()[axis + 2] + window.pads_before[axis] + window.pads_after[axis];
    const int64_t span = (window.sizes[axis] - 1) * window.dilations[axis] + 1;
    if (padded < span) {
      Fail(ErrorCode::kInvalidInput, "{} is too small for a window of {}", ToString(x),
           gconv::ToString(window.sizes));
    }
    shape.push_back((padded - span) / window.strides[axis] + 1);
  }
  return shape;
}

// Broadcasts the leading axes of [..., rows, columns] to `batch`, and flattens them into one.
Value AsBatch(Value x, Shape batch) {
  const int64_t rows = x.shape()[x.rank() - 2];
  const int64_t columns = x.shape().back();
  batch.insert(batch.end(), {rows, columns});
  x = BroadcastTo(x, batch);
  return Reshape(x, {ElementCount(std::span(batch).first(batch.size() - 2)), rows, columns});
}

}  // namespace

Value Reduce(Value x, Reduction kind, std::span<const size_t> axes) {
  if (x.dtype() == DType::kBool) {
    return Cast(Reduce(Cast(x, DType::kInt64), kind, axes), DType::kBool);
  }
  const auto [rows, shape] = RowsOver(x, axes);
  if (rows.shape()[1] == 0) {
    return BroadcastTo(x.builder().Constant(IdentityOf(kind, x.dtype())), shape);
  }
  return Reshape(x.builder().Add(prim::Reduce{kind}, {&rows, 1}, {x.dtype(), {rows.shape()[0]}}),
                 shape);
}

Value ArgReduce(Value x, Reduction kind, size_t axis) {
  if (x.shape()[axis] == 0) {
    Fail(ErrorCode::kInvalidInput, "axis {} of {} is empty", axis, ToString(x));
  }
  const auto [rows, shape] = RowsOver(x, {&axis, 1});
  return Reshape(
      x.builder().Add(prim::ArgReduce{kind}, {&rows, 1}, {DType::kInt64, {rows.shape()[0]}}),
      shape);
}

Value Scan(Value x, Reduction kind, size_t axis) {
  if (x.dtype() == DType::kBool) {
    Fail(ErrorCode::kUnsupported, "it takes numbers, not {}", ToString(x));
  }
  return ByRows(prim::Scan{kind}, x, axis, x.dtype());
}

Value ArgSort(Value x, size_t axis, bool descending) {
  return ByRows(prim::ArgSort{descending}, x, axis, DType::kInt64);
}

Value MatMul(Value left, Value right) {
  if (left.rank() == 0 || right.rank() == 0 || left.dtype() != right.dtype() ||
      left.dtype() == DType::kBool ||
      left.shape().back() != right.shape()[std::max<size_t>(right.rank(), 2) - 2]) {
    Fail(ErrorCode::kInvalidInput, "cannot multiply {} by {}", ToString(left), ToString(right));
  }
  Value a = left.rank() == 1 ? AlongAxis(left, 1, 2) : left;
  const Value b = right.rank() == 1 ? AlongAxis(right, 0, 2) : right;
  Shape batch = BroadcastShapes({a.shape().begin(), a.shape().end() - 2},
                                {b.shape().begin(), b.shape().end() - 2});
  Shape shape = batch;
  if (left.rank() > 1) {
    shape.push_back(a.shape()[a.rank() - 2]);
  }
  if (right.rank() > 1) {
    shape.push_back(b.shape().back());
  }
  if (a.shape().back() == 0) {
    return Zeros(left, shape);
  }
  // If the right operand is one matrix, the left's batch can be treated as more rows.
  if (b.rank() == 2) {
    a = AsRows(a, a.rank() - 1);
    batch.clear();
  }
  const std::array operands = {AsBatch(a, batch), AsBatch(b, batch)};
  const Shape result = {operands[0].shape()[0], operands[0].shape()[1], b.shape().back()};
  return Reshape(left.builder().Add(prim::MatMul{}, operands, {left.dtype(), result}), shape);
}

void CheckWindow(Value x, const SlidingWindow& window) {
  const size_t rank = window.sizes.size();
  if (rank < 1 || rank > 3) {
    Fail(ErrorCode::kUnsupported, "windows may have 1 to 3 axes, not {}", rank);
  }
  const auto require = [&](const Shape& values, int64_t least) {
    const auto fits = [&](int64_t value) { return value >= least && value <= INT32_MAX; };
    if (x.rank() != rank + 2 || values.size() != rank || !std::ranges::all_of(values, fits)) {
      Fail(ErrorCode::kInvalidInput, "a window with {} does not fit {}", gconv::ToString(values),
           ToString(x));
    }
  };
  require(window.sizes, 1);
  require(window.strides, 1);
  require(window.dilations, 1);
  require(window.pads_before, 0);
  require(window.pads_after, 0);
}

Value Conv(Value x, Value weight, const SlidingWindow& window, int64_t groups) {
  RequireFloat(x);
  const Shape& sizes = weight.shape();
  if (x.rank() < 3 || weight.rank() != x.rank() || weight.dtype() != x.dtype() || groups < 1 ||
      x.shape()[1] % groups != 0 || x.shape()[1] / groups != sizes[1] || sizes[0] % groups != 0 ||
      !std::ranges::equal(std::span(sizes).subspan(2), window.sizes)) {
    Fail(ErrorCode::kInvalidInput, "cannot convolve {} with {} in {} group(s)", ToString(x),
         ToString(weight), groups);
  }
  const Shape shape = WindowOutputShape(x, window, sizes[0]);
  if (x.count() == 0) {
    return Zeros(x, shape);
  }
  return x.builder().Add(prim::Conv{window, groups}, std::array{x, weight}, {x.dtype(), shape});
}

Value Pool(Value x, const SlidingWindow& window, Reduction kind) {
  const Shape shape = WindowOutputShape(x, window, x.rank() > 1 ? x.shape()[1] : 0);
  if (x.count() == 0) {
    return BroadcastTo(x.builder().Constant(IdentityOf(kind, x.dtype())), shape);
  }
  return x.builder().Add(prim::Pool{window, kind}, {&x, 1}, {x.dtype(), shape});
}

Value Softmax(Value x, size_t axis, bool log) {
  RequireFloat(x);
  return ByRows(prim::Softmax{log}, x, axis, x.dtype());
}

Value Norm(Value x, size_t axis, Value scale, Value bias, const prim::Norm& norm) {
  RequireFloat(x);
  const Value rows = AsRows(x, axis);
  const Shape row(x.shape().begin() + static_cast<int64_t>(axis), x.shape().end());
  const auto normalise = [&](Value row_scale, Value row_bias) {
    const auto flat = [&](Value value) {
      return Reshape(BroadcastTo(value, row), {rows.shape()[1]});
    };
    const std::array operands = {rows, flat(row_scale), flat(row_bias)};
    return Reshape(x.builder().Add(norm, operands, rows.type()), x.shape());
  };
  const auto fits_a_row = [&](Value value) {
    return value.rank() <= row.size() && value.dtype() == x.dtype();
  };
  if (fits_a_row(scale) && fits_a_row(bias)) {
    return normalise(scale, bias);
  }
  return normalise(ScalarLike(x, 1), ScalarLike(x, 0)) * BroadcastTo(scale, x.shape()) +
         BroadcastTo(bias, x.shape());
}

}  // namespace gconv::prim::expr
