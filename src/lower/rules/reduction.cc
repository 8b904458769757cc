#include <functional>
#include <limits>
#include <vector>

#include "base/dtype.h"
#include "base/error.h"
#include "lower/emitter.h"
#include "lower/loops.h"
#include "lower/rearrange.h"
#include "lower/reduce.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

// Absent or empty, `dim` means every axis. A tensor of rank 0 answers to dim 0, and has none.
Shape ReadAxes(Call& call, size_t position = 1) {
  const Value x = call.Self();
  const Shape axes = call.Ints(position, "dim", Shape{});
  return axes.empty() || x.rank() == 0 ? AxesFrom(x) : axes;
}

bool ReadKeepDim(Call& call, size_t position = 2) {
  return call.Flag(position, "keepdim", false);
}

// The input in the dtype of the result. Integers and bools accumulate as i64.
Value ReadSummand(Call& call) {
  const Value x = call.Self();
  return Cast(x,
              call.ElementType(kKeyword, "dtype", IsFloat(x.dtype()) ? x.dtype() : DType::kInt64));
}

Value Accumulator(Value x) {
  return x.dtype() == DType::kBool ? Cast(x, DType::kInt64) : Upcast(x);
}

Value ReduceProduct(Value x, const Shape& axes, bool keep) {
  return Reduce("ReduceProd", x, axes, keep);
}

template <Value (*kFunction)(Value, const Shape&, bool)>
Results Accumulate(Call& call) {
  const Value x = ReadSummand(call);
  return Cast(kFunction(Accumulator(x), ReadAxes(call), ReadKeepDim(call)), x.dtype());
}

Value NanSum(Value x, const Shape& axes, bool keep) {
  return Sum(IsFloat(x.dtype()) ? Where(Op("IsNaN", {x}), ScalarLike(x, 0), x) : x, axes, keep);
}

Results CumulativeSum(Call& call) {
  const Value x = ReadSummand(call);
  const int64_t axis = call.Int(1, "dim");
  if (x.rank() == 0) {
    return x;
  }
  return Cast(Op("CumSum", {Accumulator(x), Int(x.emitter(), Axis(axis, x.rank()))}), x.dtype());
}

// ONNX has no CumProd before opset 26.
Results CumulativeProduct(Call& call) {
  const Value input = ReadSummand(call);
  const int64_t axis = call.Int(1, "dim");
  if (input.rank() == 0) {
    return input;
  }
  return Cast(PrefixScan(Accumulator(input), axis, std::multiplies()), input.dtype());
}

Results CountNonzero(Call& call) {
  return Sum(Cast(Cast(call.Self(), DType::kBool), DType::kInt64), ReadAxes(call), false);
}

// The result is a bool, but for a u8 input. Here an empty list of axes reduces nothing.
template <bool kIsAll>
Results AnyOrAll(Call& call) {
  const Value x = call.Self();
  const bool reduces = !call.Ints(1, "dim", Shape{0}).empty();
  const Shape axes = reduces ? ReadAxes(call) : Shape{};
  const Value flags = ToBool(x);
  const Value found = Any(kIsAll ? Not(flags) : flags, axes, ReadKeepDim(call));
  return Cast(kIsAll ? Not(found) : found, x.dtype() == DType::kUInt8 ? x.dtype() : DType::kBool);
}

Results LogSumExp(Call& call) {
  const Value x = ToFloat(call.Self());
  const Value wide = Upcast(x);
  const Shape axes = ReadAxes(call);
  const Value largest = Reduce("ReduceMax", wide, axes, true);
  const Value infinity = ScalarLike(wide, std::numeric_limits<double>::infinity());
  const Value shift = Where(Equal(Op("Abs", {largest}), infinity), ScalarLike(wide, 0), largest);
  const Value result = Op("Log", {Sum(Op("Exp", {wide - shift}), axes, true)}) + shift;
  return Cast(ReadKeepDim(call) ? result : Squeeze(result, axes), x.dtype());
}

Results NormOfVectors(Call& call) {
  const double order = call.Float(1, "ord", 2);
  const Value x = Cast(call.Self(), call.ElementType(kKeyword, "dtype", call.Self().dtype()));
  return Cast(VectorNorm(Upcast(x), order, ReadAxes(call, 2), ReadKeepDim(call, 3)), x.dtype());
}

Results NormOfVectorsOrMatrices(Call& call) {
  if (call.Has(1, "ord") && ReadAxes(call, 2).size() != 1) {
    Fail(ErrorCode::kUnsupported, "of the matrix norms, only the default is supported");
  }
  return NormOfVectors(call);
}

struct VarianceOptions {
  Shape axes;
  Value correction;
  bool keep;
};

VarianceOptions ReadWhole(Call& call) {
  return {AxesFrom(call.Self()), call.TensorOrNumber(1, "unbiased", 1).value, false};
}

VarianceOptions ReadDim(Call& call) {
  return {ReadAxes(call), call.TensorOrNumber(2, "unbiased", 1).value, ReadKeepDim(call, 3)};
}

VarianceOptions ReadCorrection(Call& call) {
  return {ReadAxes(call), call.TensorOrNumber(kKeyword, "correction", 1).value,
          ReadKeepDim(call, kKeyword)};
}

// The variance or its root, and then the mean if the operator returns that too.
Results VarianceOrStd(Call& call, const VarianceOptions& options, bool takes_root) {
  const DType dtype = call.Self().dtype();
  const Value x = Upcast(call.Self());
  const Value mean = Mean(x, options.axes, true);
  const Value centered = x - mean;
  const Value freedom =
      Max(CountAlong(x, options.axes) - Cast(options.correction, x.dtype()), ScalarLike(x, 0));
  const Value variance = Sum(centered * centered, options.axes, options.keep) / freedom;
  const Value result = Cast(takes_root ? Op("Sqrt", {variance}) : variance, dtype);
  if (call.result_count() == 1) {
    return result;
  }
  return std::vector{result, Cast(options.keep ? mean : Squeeze(mean, options.axes), dtype)};
}

template <VarianceOptions (*kRead)(Call&)>
Results Variance(Call& call) {
  return VarianceOrStd(call, kRead(call), false);
}

template <VarianceOptions (*kRead)(Call&)>
Results StandardDeviation(Call& call) {
  return VarianceOrStd(call, kRead(call), true);
}

struct Extreme {
  std::string_view reduce;
  std::string_view locate;
};

constexpr Extreme kLargest = {"ReduceMax", "ArgMax"};
constexpr Extreme kSmallest = {"ReduceMin", "ArgMin"};

// ONNX leaves it to the runtime how NaN compares, and in PyTorch it wins.
Value FindExtreme(const Extreme& extreme, Value x, const Shape& axes, bool keep) {
  const Value found = Cast(Reduce(extreme.reduce, Accumulator(x), axes, keep), x.dtype());
  if (!IsFloat(x.dtype())) {
    return found;
  }
  const Value nan = ScalarLike(x, std::numeric_limits<double>::quiet_NaN());
  return Where(Any(Op("IsNaN", {x}), axes, keep), nan, found);
}

Value LocateExtreme(const Extreme& extreme, Value x, int64_t axis, bool keep) {
  if (x.rank() == 0) {
    return Int(x.emitter(), 0);
  }
  const Attributes attributes = {{"axis", Axis(axis, x.rank())}, {"keepdims", keep}};
  const Value found = Op(extreme.locate, {Accumulator(x)}, attributes);
  if (!IsFloat(x.dtype())) {
    return found;
  }
  const Value is_nan = Op("IsNaN", {x});
  const Value first_nan = Op("ArgMax", {Cast(is_nan, DType::kInt32)}, attributes);
  return Where(Any(is_nan, {axis}, keep), first_nan, found);
}

template <const Extreme& kWhich>
Results ExtremeValue(Call& call) {
  return FindExtreme(kWhich, call.Self(), ReadAxes(call), ReadKeepDim(call));
}

template <const Extreme& kWhich>
Results ExtremeIndex(Call& call) {
  const Value x = call.Self();
  const bool keep = ReadKeepDim(call);
  if (call.Has(1, "dim")) {
    return LocateExtreme(kWhich, x, call.Int(1, "dim"), keep);
  }
  const Value index = LocateExtreme(kWhich, Flatten(x), 0, false);
  return keep ? Unsqueeze(index, AxesFrom(x)) : index;
}

template <const Extreme& kWhich>
Results ExtremeValueAndIndex(Call& call) {
  return std::vector{FindExtreme(kWhich, call.Self(), ReadAxes(call), ReadKeepDim(call)),
                     LocateExtreme(kWhich, call.Self(), call.Int(1, "dim"), ReadKeepDim(call))};
}

Results BothExtremes(Call& call) {
  return std::vector{FindExtreme(kSmallest, call.Self(), ReadAxes(call), ReadKeepDim(call)),
                     FindExtreme(kLargest, call.Self(), ReadAxes(call), ReadKeepDim(call))};
}

Results CumulativeLogSumExp(Call& call) {
  const Value x = call.Self();
  const Value sums = PrefixScan(AtLeastVector(Upcast(x)), call.Int(1, "dim"), LogAddExp);
  return Cast(WithRankOf(sums, x), x.dtype());
}

Value NanMean(Value x, const Shape& axes, bool keep) {
  return NanSum(x, axes, keep) / Sum(Cast(Equal(x, x), x.dtype()), axes, keep);
}

Results SumToSize(Call& call) {
  const Value input = ReadSummand(call);
  const std::vector<Value> sizes = call.Sizes(1, "size");
  Value x = Sum(Accumulator(input), AxisRange(0, input.rank() - std::ssize(sizes)), false);
  for (const int64_t axis : AxesFrom(x)) {
    if (sizes.at(axis).AsInt() == 1) {
      x = Sum(x, {axis}, true);
    }
  }
  // A dynamic size that turns out to be 1 makes this fail.
  return Cast(Reshape(x, sizes), input.dtype());
}

Results TraceOfMatrix(Call& call) {
  const Value x = ReadSummand(call);
  return Cast(Sum(Accumulator(Diagonal(x, 0, 1)), {0}, false), x.dtype());
}

Results Distance(Call& call) {
  const std::vector<Value> both = PromoteTensors({call.Self(), call.Tensor(1, "other")});
  const Value gaps = Upcast(both[0]) - Upcast(both[1]);
  return Cast(VectorNorm(gaps, call.Float(2, "p", 2), AxesFrom(gaps), false), both[0].dtype());
}

// Scales down each slice whose norm is above the limit.
Results Renormalize(Call& call) {
  const Value x = Upcast(call.Self());
  Shape axes = AxesFrom(x);
  std::erase(axes, Axis(call.Int(2, "dim"), x.rank()));
  const Value norms = VectorNorm(x, call.Float(1, "p"), axes, true);
  const Value limit = ScalarLike(x, call.Float(3, "maxnorm"));
  return Cast(Where(Less(limit, norms), x * (limit / (norms + 1e-7)), x), call.Self().dtype());
}

// Each column holds the next power.
Results Vandermonde(Call& call) {
  const Value input = ReadSummand(call);
  const Value x = Unsqueeze(Accumulator(input), {-1});
  const Value count = call.Has(kKeyword, "N") ? call.Size(kKeyword, "N") : SizeOf(input, -1);
  const Value factors = Where(Equal(Iota(count), Int(call.emitter(), 0)), ScalarLike(x, 1), x);
  return Cast(PrefixScan(factors, -1, std::multiplies()), input.dtype());
}

}  // namespace

std::vector<RuleRow> ReductionRules() {
  return {
      {"all", AnyOrAll<true>},
      {"all.dim", AnyOrAll<true>},
      {"all.dims", AnyOrAll<true>},
      {"amax", ExtremeValue<kLargest>},
      {"amin", ExtremeValue<kSmallest>},
      {"aminmax", BothExtremes},
      {"any", AnyOrAll<false>},
      {"any.dim", AnyOrAll<false>},
      {"any.dims", AnyOrAll<false>},
      {"argmax", ExtremeIndex<kLargest>},
      {"argmin", ExtremeIndex<kSmallest>},
      {"count_nonzero", CountNonzero},
      {"count_nonzero.dim_IntList", CountNonzero},
      {"cumprod", CumulativeProduct},
      {"cumsum", CumulativeSum},
      {"dist", Distance},
      {"linalg_norm", NormOfVectorsOrMatrices},
      {"linalg_vander", Vandermonde},
      {"linalg_vector_norm", NormOfVectors},
      {"logcumsumexp", CumulativeLogSumExp},
      {"logsumexp", LogSumExp},
      {"max", ExtremeValue<kLargest>},
      {"max.dim", ExtremeValueAndIndex<kLargest>},
      {"mean", Accumulate<Mean>},
      {"mean.dim", Accumulate<Mean>},
      {"min", ExtremeValue<kSmallest>},
      {"min.dim", ExtremeValueAndIndex<kSmallest>},
      {"nanmean", Accumulate<NanMean>},
      {"nansum", Accumulate<NanSum>},
      {"norm.Scalar", NormOfVectors},
      {"norm.ScalarOpt_dim", NormOfVectors},
      {"prod", Accumulate<ReduceProduct>},
      {"prod.dim_int", Accumulate<ReduceProduct>},
      {"renorm", Renormalize},
      {"std", StandardDeviation<ReadWhole>},
      {"std.correction", StandardDeviation<ReadCorrection>},
      {"std.dim", StandardDeviation<ReadDim>},
      {"std_mean", StandardDeviation<ReadWhole>},
      {"std_mean.correction", StandardDeviation<ReadCorrection>},
      {"std_mean.dim", StandardDeviation<ReadDim>},
      {"sum", Accumulate<Sum>},
      {"sum.dim_IntList", Accumulate<Sum>},
      {"sum_to_size", SumToSize},
      {"trace", TraceOfMatrix},
      {"var", Variance<ReadWhole>},
      {"var.correction", Variance<ReadCorrection>},
      {"var.dim", Variance<ReadDim>},
      {"var_mean", Variance<ReadWhole>},
      {"var_mean.correction", Variance<ReadCorrection>},
      {"var_mean.dim", Variance<ReadDim>},
  };
}

}  // namespace gconv::lower
