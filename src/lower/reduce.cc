#include "lower/reduce.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/ranges.h"
#include "lower/ops.h"

namespace gconv::lower {

Value Reduce(std::string_view name, Value x, const Shape& axes, bool keep) {
  if (axes.empty()) {
    return x;
  }
  // onnxruntime overlooks negative axes when the tensor is empty.
  const auto positive = MapTo<int64_t>(axes, [&](int64_t axis) { return Axis(axis, x.rank()); });
  return Op(name, {x, Ints(x.emitter(), positive)}, {{"keepdims", keep}});
}

Value Sum(Value x, const Shape& axes, bool keep) {
  return Reduce("ReduceSum", x, axes, keep);
}

Value Mean(Value x, const Shape& axes, bool keep) {
  // The mean of nothing is NaN in PyTorch, and undefined in ONNX.
  const auto may_be_empty = [&](int64_t axis) { return x.size(axis).value_or(0) == 0; };
  if (std::ranges::any_of(axes, may_be_empty)) {
    return Sum(x, axes, keep) / CountAlong(x, axes);
  }
  return Reduce("ReduceMean", x, axes, keep);
}

Value Any(Value x, const Shape& axes, bool keep) {
  const Value flags = Cast(ToBool(x), DType::kInt32);
  return Less(ScalarLike(flags, 0), Reduce("ReduceMax", flags, axes, keep));
}

Value VectorNorm(Value x, double order, const Shape& axes, bool keep) {
  if (order == 2 && !axes.empty()) {
    return Reduce("ReduceL2", x, axes, keep);
  }
  if (order == 0) {
    return Sum(Cast(ToBool(x), x.dtype()), axes, keep);
  }
  const Value magnitude = Op("Abs", {x});
  if (order == 1) {
    return Sum(magnitude, axes, keep);
  }
  if (std::isinf(order)) {
    return Reduce(order > 0 ? "ReduceMax" : "ReduceMin", magnitude, axes, keep);
  }
  const Value total = Sum(Op("Pow", {magnitude, ScalarLike(x, order)}), axes, keep);
  return Op("Pow", {total, ScalarLike(x, 1 / order)});
}

Value CountAlong(Value x, const Shape& axes) {
  return Cast(Product(x.emitter(), SizesOf(x, axes)), x.dtype());
}

Value CountReached(Value marks, Value total) {
  const Value zero = Int(marks.emitter(), 0);
  const Value ones = Expand(Int(marks.emitter(), 1), SizesOf(marks));
  const Value tally =
      Op("ScatterElements", {Expand(zero, {total + 1}), marks, ones}, {{"reduction", "add"}});
  return Op("CumSum", {Slice(tally, 0, zero, total), zero});
}

namespace {

Value TopIndices(Value keys, int64_t axis, Value count, bool largest) {
  const Attributes attributes = {{"axis", axis}, {"largest", largest}};
  return Op(2, "TopK", {keys, Pack(keys.emitter(), {count})}, attributes)[1];
}

}  // namespace

std::vector<Value> Top(Value x, int64_t axis, Value count, bool largest) {
  axis = Axis(axis, x.rank());
  const auto take = [&](Value from, Value indices) {
    return Op("GatherElements", {from, indices}, {{"axis", axis}});
  };
  if (!IsFloat(x.dtype())) {
    const Value indices = TopIndices(Cast(x, DType::kInt64), axis, count, largest);
    return {take(x, indices), indices};
  }
  // PyTorch puts NaN above infinity, and ONNX gives it no place. So the key of NaN is infinity,
  // and that of infinity the largest finite f64.
  const Value wide = Cast(x, DType::kFloat64);
  const Value capped = Min(wide, ScalarLike(wide, std::numeric_limits<double>::max()));
  const Value infinity = ScalarLike(wide, std::numeric_limits<double>::infinity());
  const Value indices = TopIndices(Where(Op("IsNaN", {x}), infinity, capped), axis, count, largest);
  return {take(x, indices), indices};
}

}  // namespace gconv::lower
