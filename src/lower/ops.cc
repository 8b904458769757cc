#include "lower/ops.h"

#include <algorithm>
#include <numbers>
#include <numeric>
#include <string_view>
#include <utility>

#include "base/elements.h"
#include "base/error.h"
#include "base/ranges.h"

namespace gconv::lower {
namespace {

// Larger constants are left for the runtime to cast, so that the file does not grow.
constexpr int64_t kLargestFolded = 256;

// Both numbers, if they are known and so small that no arithmetic on the two overflows.
std::optional<std::pair<int64_t, int64_t>> SmallInts(Value a, Value b) {
  const auto is_small = [](std::optional<int64_t> x) { return x >= -INT32_MAX && x <= INT32_MAX; };
  if (!is_small(a.AsInt()) || !is_small(b.AsInt())) {
    return std::nullopt;
  }
  return std::pair(*a.AsInt(), *b.AsInt());
}

template <typename Compute>
Value FoldOrEmit(std::string_view name, Value a, Value b, Compute compute) {
  const auto ints = SmallInts(a, b);
  if (!ints) {
    return Op(name, {a, b});
  }
  const auto result = compute(ints->first, ints->second);
  const Value number = Int(a.emitter(), result);
  return std::is_same_v<decltype(result), const bool> ? Cast(number, DType::kBool) : number;
}

// Whether `b` is the scalar `number`, in the dtype of `a`.
bool IsScalar(Value a, Value b, double number) {
  return a.dtype() == b.dtype() && b.rank() == 0 && b.AsConstant() != nullptr &&
         IsArithmetic(b.dtype()) && ToVector<double>(*b.AsConstant())[0] == number;
}

// Where a remainder with the dividend's sign must be moved to the divisor's.
Value HasWrongSign(Value remainder, Value divisor) {
  const Value zero = ScalarLike(divisor, 0);
  return Op("And",
            {NotEqual(remainder, zero), Op("Xor", {Less(remainder, zero), Less(divisor, zero)})});
}

// What a size is known to be.
ir::Dim DimOf(Value size) {
  return size.rank() == 0 && size.info().elements ? size.info().elements->at(0) : ir::Dim();
}

}  // namespace

Value Int(Emitter& emitter, int64_t number) {
  return Constant(emitter, MakeArray<int64_t>(DType::kInt64, {}, {number}));
}

Value Ints(Emitter& emitter, const Shape& numbers) {
  return Constant(emitter, MakeArray(DType::kInt64, {std::ssize(numbers)}, numbers));
}

std::vector<Value> IntValues(Emitter& emitter, const Shape& numbers) {
  return MapTo<Value>(numbers, [&](int64_t number) { return Int(emitter, number); });
}

Value Scalar(Emitter& emitter, DType dtype, double number) {
  return Constant(emitter, MakeArray<double>(dtype, {}, {number}));
}

Value ScalarLike(Value x, double number) {
  return Scalar(x.emitter(), x.dtype(), number);
}

Value Cast(Value x, DType dtype) {
  if (x.dtype() == dtype) {
    return x;
  }
  const Array* array = x.AsConstant();
  if (array != nullptr && IsArithmetic(dtype) && IsArithmetic(x.dtype()) &&
      ElementCount(array->shape) <= kLargestFolded) {
    return Constant(x.emitter(), WithWideType(x.dtype(), [&]<typename T>(T) {
                      return MakeArray(dtype, array->shape, ToVector<T>(*array));
                    }));
  }
  if (dtype == DType::kFloat8E8M0) {
    return Op("Cast", {x}, {{"to", dtype}, {"round_mode", "nearest"}});
  }
  // Of the other 8-bit floats, PyTorch saturates only this one.
  if (IsFloat(dtype) && BitWidth(dtype) == 8 && dtype != DType::kFloat8E4M3FN) {
    return Op("Cast", {x}, {{"to", dtype}, {"saturate", 0}});
  }
  return Op("Cast", {x}, {{"to", dtype}});
}

DType UpcastDType(DType dtype) {
  return IsFloat(dtype) && BitWidth(dtype) < 32 ? DType::kFloat32 : dtype;
}

DType FloatDType(DType dtype) {
  return IsFloat(dtype) ? dtype : DType::kFloat32;
}

Value Upcast(Value x) {
  return Cast(x, UpcastDType(x.dtype()));
}

Value ToFloat(Value x) {
  return Cast(x, FloatDType(x.dtype()));
}

Value ToBool(Value x) {
  return Cast(x, DType::kBool);
}

Value operator+(Value a, Value b) {
  return IsInteger(a.dtype()) && IsScalar(a, b, 0) ? a : FoldOrEmit("Add", a, b, std::plus());
}

Value operator-(Value a, Value b) {
  return IsInteger(a.dtype()) && IsScalar(a, b, 0) ? a : FoldOrEmit("Sub", a, b, std::minus());
}

Value operator*(Value a, Value b) {
  if (IsScalar(b, a, 1)) {
    return b;
  }
  return IsScalar(a, b, 1) ? a : FoldOrEmit("Mul", a, b, std::multiplies());
}

Value operator/(Value a, Value b) {
  if (b.AsInt() == 0) {
    Fail(ErrorCode::kBadFile, "it divides an integer by zero");
  }
  return IsScalar(a, b, 1) ? a : FoldOrEmit("Div", a, b, std::divides());
}

Value operator+(Value a, double b) {
  return a + ScalarLike(a, b);
}

Value operator-(Value a, double b) {
  return a - ScalarLike(a, b);
}

Value operator*(Value a, double b) {
  return a * ScalarLike(a, b);
}

Value operator/(Value a, double b) {
  return a / ScalarLike(a, b);
}

Value operator-(double a, Value b) {
  return ScalarLike(b, a) - b;
}

Value operator/(double a, Value b) {
  return ScalarLike(b, a) / b;
}

Value operator-(Value x) {
  return x.AsInt() ? 0 - x : Op("Neg", {x});
}

Value FloorDivide(Value a, Value b) {
  if (!IsFloat(a.dtype())) {
    return IsScalar(a, b, 1) ? a : (a - Remainder(a, b)) / b;
  }
  // Flooring a / b would be wrong where the quotient rounds up to an integer, as 1 / 0.1 does.
  const Value remainder = Op("Mod", {a, b}, {{"fmod", 1}});
  const Value quotient = (a - remainder) / b - Cast(HasWrongSign(remainder, b), a.dtype());
  return Where(Equal(b, ScalarLike(b, 0)), a / b, Op("Round", {quotient}));
}

Value Remainder(Value a, Value b) {
  if (IsFloat(a.dtype())) {
    const Value remainder = Op("Mod", {a, b}, {{"fmod", 1}});
    return Where(HasWrongSign(remainder, b), remainder + b, remainder);
  }
  if (b.AsInt() == 0) {
    Fail(ErrorCode::kBadFile, "it divides an integer by zero");
  }
  return FoldOrEmit("Mod", a, b, [](int64_t x, int64_t y) { return (x % y + y) % y; });
}

Value Truncate(Value x) {
  return Where(Less(x, ScalarLike(x, 0)), Op("Ceil", {x}), Op("Floor", {x}));
}

// Scaling by x / (sum - 1) undoes the rounding of the sum.
Value Log1p(Value x) {
  const Value sum = x + 1;
  const Value kept = sum - 1;
  const Value log = Op("Log", {sum});
  const Value corrected = Where(Equal(sum, ScalarLike(x, 1)), x, log * (x / kept));
  return Where(Equal(kept, x), log, corrected);
}

Value Sinc(Value x) {
  const Value angle = x * std::numbers::pi;
  return Where(Equal(x, ScalarLike(x, 0)), ScalarLike(x, 1), Op("Sin", {angle}) / angle);
}

// Scaled by the larger side, so that the squares do not overflow.
Value Hypot(Value a, Value b) {
  const Value large = Max(Op("Abs", {a}), Op("Abs", {b}));
  const Value small = Min(Op("Abs", {a}), Op("Abs", {b}));
  const Value ratio = Where(Equal(small, large), ScalarLike(a, 1), small / large);
  return large * Op("Sqrt", {ratio * ratio + 1});
}

Value Min(Value a, Value b) {
  return FoldOrEmit("Min", a, b, [](int64_t x, int64_t y) { return std::min(x, y); });
}

Value Max(Value a, Value b) {
  return FoldOrEmit("Max", a, b, [](int64_t x, int64_t y) { return std::max(x, y); });
}

Value Equal(Value a, Value b) {
  return FoldOrEmit("Equal", a, b, std::equal_to());
}

Value NotEqual(Value a, Value b) {
  return Not(Equal(a, b));
}

Value Less(Value a, Value b) {
  return FoldOrEmit("Less", a, b, std::less());
}

Value Not(Value x) {
  if (x.rank() == 0 && x.AsConstant() != nullptr) {
    return Scalar(x.emitter(), DType::kBool, IsScalar(x, x, 0) ? 1 : 0);
  }
  return Op("Not", {x});
}

Value Where(Value condition, Value then, Value otherwise) {
  if (condition.rank() == 0 && condition.AsConstant() != nullptr &&
      then.dtype() == otherwise.dtype() && infer::Same(then.dims(), otherwise.dims())) {
    return IsScalar(condition, condition, 0) ? otherwise : then;
  }
  return Op("Where", {condition, then, otherwise});
}

Shape AxesFrom(Value x, int64_t first) {
  return infer::AxisRange(first, x.rank());
}

std::vector<Value> If(Value predicate, const Region& then, const Region& otherwise) {
  if (then.results.size() != otherwise.results.size()) {
    Fail(ErrorCode::kBadFile, "its branches differ in their number of results");
  }
  std::vector<infer::TensorInfo> results;
  std::ranges::transform(then.results, otherwise.results, std::back_inserter(results),
                         infer::Either);
  return Op(results, "If", {predicate}, {{"then_branch", then.id}, {"else_branch", otherwise.id}});
}

Value SizeOf(Value x, int64_t axis) {
  if (const std::optional<int64_t> size = x.size(axis)) {
    return Int(x.emitter(), *size);
  }
  return Gather(Op("Shape", {x}), 0, Int(x.emitter(), Axis(axis, x.rank())));
}

std::vector<Value> SizesOf(Value x, const Shape& axes) {
  return MapTo<Value>(axes, [&](int64_t axis) { return SizeOf(x, axis); });
}

std::vector<Value> SizesOf(Value x) {
  return SizesOf(x, AxesFrom(x));
}

Value Product(Emitter& emitter, const std::vector<Value>& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Int(emitter, 1), std::multiplies());
}

Value Pack(Emitter& emitter, const std::vector<Value>& sizes) {
  std::vector<Value> parts;
  Shape run;
  for (const Value size : sizes) {
    if (size.AsInt()) {
      run.push_back(*size.AsInt());
      continue;
    }
    if (!run.empty()) {
      parts.push_back(Ints(emitter, std::exchange(run, {})));
    }
    parts.push_back(Unsqueeze(size, {0}));
  }
  if (!run.empty() || parts.empty()) {
    parts.push_back(Ints(emitter, run));
  }
  return Concat(parts, 0);
}

Value Reshape(Value x, const std::vector<Value>& sizes) {
  const bool may_be_zero =
      std::ranges::any_of(sizes, [](Value size) { return size.AsInt().value_or(0) == 0; });
  const Value result = Op("Reshape", {x, Pack(x.emitter(), sizes)},
                          may_be_zero ? Attributes{{"allowzero", 1}} : Attributes());
  return infer::Same(result.dims(), x.dims()) ? x : result;
}

Value Reshape(Value x, const Shape& sizes) {
  return Reshape(x, IntValues(x.emitter(), sizes));
}

Value Flatten(Value x, int64_t first, int64_t last) {
  if (x.rank() == 0) {
    return Unsqueeze(x, {0});
  }
  first = Axis(first, x.rank());
  last = Axis(last, x.rank());
  if (first > last) {
    Fail(ErrorCode::kBadFile, "its first axis comes after its last");
  }
  if (first == last) {
    return x;
  }
  std::vector<Value> sizes = SizesOf(x);
  const auto begin = sizes.begin() + first;
  const auto end = sizes.begin() + last + 1;
  *begin = Product(x.emitter(), {begin, end});
  sizes.erase(begin + 1, end);
  return Reshape(x, sizes);
}

Value Expand(Value x, const std::vector<Value>& sizes) {
  const auto stays = [](Value size, const ir::Dim& dim) {
    return size.AsInt() == 1 || infer::Same(DimOf(size), dim);
  };
  if (std::ssize(sizes) <= x.rank() &&
      std::equal(sizes.rbegin(), sizes.rend(), x.dims().rbegin(), stays)) {
    return x;
  }
  return Op("Expand", {x, Pack(x.emitter(), sizes)});
}

Value Transpose(Value x, const Shape& order) {
  const auto axes = MapTo<int64_t>(order, [&](int64_t axis) { return Axis(axis, x.rank()); });
  return axes == AxesFrom(x) ? x : Op("Transpose", {x}, {{"perm", axes}});
}

Value InverseTranspose(Value x, const Shape& order) {
  Shape inverse(x.rank());
  for (int64_t i = 0; i < std::ssize(order); ++i) {
    inverse[Axis(order[i], x.rank())] = i;
  }
  return Transpose(x, inverse);
}

Value SwapAxes(Value x, int64_t a, int64_t b) {
  Shape order = AxesFrom(x);
  std::swap(order[Axis(a, x.rank())], order[Axis(b, x.rank())]);
  return Transpose(x, order);
}

Value MoveAxis(Value x, int64_t from, int64_t to) {
  Shape order = AxesFrom(x);
  order.erase(order.begin() + Axis(from, x.rank()));
  order.insert(order.begin() + Axis(to, x.rank()), from);
  return Transpose(x, order);
}

Value Unsqueeze(Value x, const Shape& axes) {
  return axes.empty() ? x : Op("Unsqueeze", {x, Ints(x.emitter(), axes)});
}

Value Squeeze(Value x, const Shape& axes) {
  return axes.empty() ? x : Op("Squeeze", {x, Ints(x.emitter(), axes)});
}

Value Concat(const std::vector<Value>& parts, int64_t axis) {
  if (parts.size() == 1) {
    return parts[0];
  }
  return Op("Concat", Inputs(parts.begin(), parts.end()), {{"axis", axis}});
}

Value Slice(Value x, int64_t axis, Value start, Value end, int64_t step) {
  Emitter& emitter = x.emitter();
  axis = Axis(axis, x.rank());
  if (step == 1 && start.AsInt() == 0 &&
      (end.AsInt() >= x.size(axis).value_or(INT64_MAX) ||
       infer::Same(DimOf(end), x.dims()[axis]))) {
    return x;
  }
  return Op("Slice", {x, Pack(emitter, {start}), Pack(emitter, {end}), Ints(emitter, {axis}),
                      step == 1 ? std::nullopt : std::optional(Ints(emitter, {step}))});
}

Value Slice(Value x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  return Slice(x, axis, Int(x.emitter(), start), Int(x.emitter(), end), step);
}

Value Gather(Value x, int64_t axis, Value indices) {
  return Op("Gather", {x, indices}, {{"axis", Axis(axis, x.rank())}});
}

Value Iota(Value count) {
  return Op("Range", {Int(count.emitter(), 0), count, Int(count.emitter(), 1)});
}

// The sign bit, so true for -0.0.
Value IsNegative(Value x) {
  const Value zero = ScalarLike(x, 0);
  return Op("Or", {Less(x, zero), Less(1 / x, zero)});
}

Value CopySign(Value magnitude, Value sign) {
  return Op("Abs", {magnitude}) *
         Where(IsNegative(sign), ScalarLike(sign, -1), ScalarLike(sign, 1));
}

Value Atan2(Value y, Value x) {
  const Value rise = Op("Abs", {y});
  const Value run = Op("Abs", {x});
  // The slope of 0 / 0 is 0, and that of infinity / infinity is 1.
  const Value slope = Where(Equal(rise, run), Op("Sign", {rise}), rise / run);
  const Value angle = Op("Atan", {slope});
  return CopySign(Where(IsNegative(x), std::numbers::pi - angle, angle), y);
}

Value LogAddExp(Value a, Value b) {
  const Value gap = Where(Equal(a, b), ScalarLike(a, 0), Op("Abs", {a - b}));
  return Max(a, b) + Log1p(Op("Exp", {-gap}));
}

}  // namespace gconv::lower
