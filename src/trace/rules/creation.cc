// Operators that make a tensor from little more than its shape.

#include <algorithm>
#include <array>
#include <cmath>

#include "trace/rules/arguments.h"
#include "trace/rules/idioms.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

Array ConstantValue(Call& call) {
  if (call.Has("value_int")) {
    return MakeArray<int64_t>(DType::kInt64, {}, {call.Int("value_int")});
  }
  if (call.Has("value_float")) {
    return MakeArray<double>(DType::kFloat32, {}, {call.Float("value_float", 0)});
  }
  if (const auto ints = call.Ints("value_ints")) {
    return MakeArray(DType::kInt64, {std::ssize(*ints)}, *ints);
  }
  if (const auto floats = call.Floats("value_floats")) {
    return MakeArray(DType::kFloat32, {std::ssize(*floats)}, *floats);
  }
  if (call.Has("value_string")) {
    const std::string text = call.String("value_string", "");
    return {DType::kString, {}, PackStrings(std::array<std::string_view, 1>{text})};
  }
  if (const auto strings = call.Strings("value_strings")) {
    const std::vector<std::string_view> views(strings->begin(), strings->end());
    return {DType::kString, {std::ssize(views)}, PackStrings(views)};
  }
  std::optional<Array> tensor = call.Tensor("value");
  call.RequireAllRead();
  return Required(std::move(tensor), "value");
}

Results Constant(Call& call) {
  return call.builder().Constant(ConstantValue(call));
}

Results ConstantOfShape(Call& call) {
  const std::optional<Array> given = call.Tensor("value");
  const Value element = given ? Reshape(call.builder().Constant(*given), {})
                              : Scalar(call.builder(), DType::kFloat32, 0);
  return BroadcastTo(element, call.KnownInts(0));
}

Results ShapeOf(Call& call) {
  const Shape& shape = call.Input(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto bound = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound(call.Int("start", 0));
  const int64_t end = std::max(start, bound(call.Int("end", rank)));
  const Shape sizes(shape.begin() + start, shape.begin() + end);
  return call.builder().Constant(MakeArray(DType::kInt64, {end - start}, sizes));
}

Results Size(Call& call) {
  return call.builder().Constant(MakeArray<int64_t>(DType::kInt64, {}, {call.Input(0).count()}));
}

Results Range(Call& call) {
  call.Ignore("stash_type");  // Half-precision floats are always widened.
  const DType dtype = call.Input(0).dtype();
  // A long double holds any i64, and the difference of two.
  const auto scalar = [&](size_t input) {
    const Array& array =
        call.builder().Fold(Reshape(call.builder().Constant(call.Known(input)), {}));
    return WithWideType(dtype, [&]<typename T>(T) -> long double { return ToVector<T>(array)[0]; });
  };
  long double steps = (scalar(1) - scalar(0)) / scalar(2);
  steps = std::ceil(IsFloat(dtype) ? static_cast<double>(steps) : steps);
  if (!std::isfinite(steps) || steps > kMaxElements) {
    Fail(ErrorCode::kInvalidInput, "its range is endless or too long");
  }
  const Value start = Widen(Reshape(call.Input(0), {}));
  const Value iota = Iota(call.builder(), steps > 0 ? static_cast<int64_t>(steps) : 0);
  return Cast(start + Cast(iota, start.dtype()) * Widen(Reshape(call.Input(2), {})), dtype);
}

Results EyeLike(Call& call) {
  const Value x = WithRank(call.Input(0), 2);
  const Value diagonal =
      Positions(call.builder(), x.shape(), 1) - Positions(call.builder(), x.shape(), 0);
  return Cast(Equal(diagonal, IntegerLike(diagonal, call.Int("k", 0))),
              ReadDType(call, "dtype", x.dtype()));
}

// An index that is out of range is no error here: ONNX gives it no hot element.
Results OneHot(Call& call) {
  const size_t axis = Axis(call.Int("axis", -1), call.Input(0).rank() + 1);
  const Value indices = InsertAxis(Cast(call.Input(0), DType::kInt64), axis);
  const double depth = std::fmin(std::fmax(OneNumber(call, 1), 0), kMaxElements);
  const Value classes = Iota(call.builder(), Positive(static_cast<int64_t>(depth), "depth"));
  const Value wrapped = Select(Less(indices, ScalarLike(indices, 0)),
                               indices + IntegerLike(indices, classes.count()), indices);
  const Value values = Reshape(call.Input(2), {2});
  return Select(Equal(wrapped, AlongAxis(classes, axis, indices.rank())), Pick(values, 0, 1),
                Pick(values, 0, 0));
}

}  // namespace

const RuleTable kCreationRules = {
    {"Constant", Constant}, {"ConstantOfShape", ConstantOfShape},
    {"EyeLike", EyeLike},   {"OneHot", OneHot},
    {"Range", Range},       {"Shape", ShapeOf},
    {"Size", Size},
};

}  // namespace gconv::trace
