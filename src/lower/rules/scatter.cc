// Reading and writing single elements along one axis: gather, scatter and their relatives.

#include <algorithm>
#include <array>
#include <vector>

#include "base/dtype.h"
#include "base/error.h"
#include "base/text.h"
#include "lower/emitter.h"
#include "lower/rearrange.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

Results GatherAlong(Call& call) {
  const Value index = call.Tensor(2, "index");
  call.Ignore(kKeyword, "sparse_grad");
  const int64_t axis = call.Int(1, "dim");
  const Value x = AtLeastVector(call.Self());
  // An empty index may have any rank and dtype.
  if (AtLeastVector(index).rank() != x.rank() || BitWidth(index.dtype()) < 32 ||
      IsFloat(index.dtype())) {
    call.emitter().Assert(Equal(Product(call.emitter(), SizesOf(index)), Int(call.emitter(), 0)),
                          "the index of gather has the wrong rank or dtype");
    return Expand(ScalarLike(x, 0), SizesOf(index));
  }
  return WithRankOf(Op("GatherElements", {x, AtLeastVector(index)}, {{"axis", axis}}), index);
}

Results TakeAlongDim(Call& call) {
  const Value x = call.Self();
  const Value index = call.Tensor(1, "indices");
  if (!call.Has(2, "dim")) {
    return Gather(Flatten(x), 0, Flatten(index));
  }
  const int64_t axis = call.Int(2, "dim");
  const auto broadcast = [&](Value value, Value other) {
    std::vector<Value> sizes = SizesOf(other);
    sizes[Axis(axis, other.rank())] = Int(x.emitter(), 1);
    return Expand(value, sizes);
  };
  return Op("GatherElements", {broadcast(x, index), broadcast(index, x)}, {{"axis", axis}});
}

// The arguments that the scatters share.
struct Scatter {
  explicit Scatter(Call& call)
      : self(call.Self()),
        data(AtLeastVector(self)),
        axis(call.Int(1, "dim")),
        index(AtLeastVector(call.Tensor(2, "index"))),
        source(Cast(call.TensorOrNumber(3, "src").value, self.dtype())) {}

  // `values` is a number, or at least as large as the index. `reduction` is ScatterElements'.
  Value Into(Value target, Value values, std::string_view reduction) const {
    if (values.rank() == 0) {
      values = Expand(values, SizesOf(index));
    }
    for (const int64_t i : AxesFrom(index)) {
      if (!infer::Same(values.dims()[Axis(i, values.rank())], index.dims()[i])) {
        values = Slice(values, i, Int(index.emitter(), 0), SizeOf(index, i));
      }
    }
    const Attributes attributes = {{"axis", axis}, {"reduction", reduction}};
    return Op("ScatterElements", {target, index, values}, attributes);
  }

  Value Finish(Value result) const { return WithRankOf(Cast(result, self.dtype()), self); }

  Value self;
  Value data;
  int64_t axis;
  Value index;
  Value source;
};

struct Reduction {
  std::string_view name;
  std::string_view onnx_name;
};

constexpr auto kReductions = std::to_array<Reduction>({
    {"add", "add"},
    {"amax", "max"},
    {"amin", "min"},
    {"mean", "add"},
    {"prod", "mul"},
    {"multiply", "mul"},
    {"sum", "add"},
});

Value ScatterWith(const Scatter& scatter, std::string_view name, bool includes_self) {
  const auto row = std::ranges::find(kReductions, name, &Reduction::name);
  if (row == kReductions.end()) {
    Fail(ErrorCode::kUnsupported, "the reduction {} is unknown", Quote(name));
  }
  const std::string_view reduction = row->onnx_name;
  const Value source = Upcast(scatter.source);
  Value data = Upcast(scatter.data);
  if (!includes_self) {
    // Any one of its operands is neutral to a maximum or minimum.
    const bool is_extreme = reduction == "max" || reduction == "min";
    const Value neutral = is_extreme ? source : ScalarLike(data, reduction == "mul" ? 1 : 0);
    data = scatter.Into(data, neutral, "none");
  }
  const Value result = scatter.Into(data, source, reduction);
  if (name != "mean") {
    return scatter.Finish(result);
  }
  const Value one = ScalarLike(data, 1);
  const Value own = Expand(ScalarLike(data, includes_self ? 1 : 0), SizesOf(data));
  const Value count = Max(scatter.Into(own, one, "add"), one);
  return scatter.Finish(IsFloat(data.dtype()) ? result / count : FloorDivide(result, count));
}

Results ScatterAlong(Call& call) {
  const Scatter scatter(call);
  if (call.Has(kKeyword, "reduce")) {
    return ScatterWith(scatter, call.String(kKeyword, "reduce"), true);
  }
  return scatter.Finish(scatter.Into(scatter.data, scatter.source, "none"));
}

Results ScatterAdd(Call& call) {
  return ScatterWith(Scatter(call), "sum", true);
}

Results ScatterReduce(Call& call) {
  const bool includes_self = call.Flag(kKeyword, "include_self", true);
  return ScatterWith(Scatter(call), call.String(4, "reduce"), includes_self);
}

Results IndexReduce(Call& call) {
  Scatter scatter(call);
  scatter.source = AtLeastVector(scatter.source);
  scatter.index =
      Expand(AlongAxis(scatter.index, scatter.axis, scatter.data.rank()), SizesOf(scatter.source));
  return ScatterWith(scatter, call.String(4, "reduce"), call.Flag(kKeyword, "include_self", true));
}

}  // namespace

std::vector<RuleRow> ScatterRules() {
  return {
      {"gather", GatherAlong},          {"index_reduce", IndexReduce},
      {"scatter.reduce", ScatterAlong}, {"scatter.src", ScatterAlong},
      {"scatter.value", ScatterAlong},  {"scatter.value_reduce", ScatterAlong},
      {"scatter_add", ScatterAdd},      {"scatter_reduce.two", ScatterReduce},
      {"take_along_dim", TakeAlongDim},
  };
}

}  // namespace gconv::lower
