// Reading and writing whole slices at tensors of indices: x[i, :, j] and its relatives.

#include <algorithm>
#include <limits>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/ranges.h"
#include "lower/rearrange.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

using Indices = std::vector<std::optional<Value>>;

bool IsMask(Value index) {
  return index.dtype() == DType::kBool || index.dtype() == DType::kUInt8;
}

// The coordinates of the elements that are not zero, a row for each axis.
Value Coordinates(Value x) {
  if (x.rank() == 0) {
    Fail(ErrorCode::kUnsupported, "a mask of rank 0 is not supported; unsqueeze it");
  }
  return Op("NonZero", {ToBool(x)});
}

std::vector<Value> CoordinatesByAxis(Value x) {
  const Value coordinates = Coordinates(x);
  return MapTo<Value>(AxesFrom(x),
                      [&](int64_t axis) { return Gather(coordinates, 0, Int(x.emitter(), axis)); });
}

// Advanced indexing, as GatherND and ScatterND on a tensor whose indexed axes come first.
class AdvancedIndex {
 public:
  AdvancedIndex(Value x, const Indices& indices) : x_(x) {
    int64_t axis = 0;
    for (const std::optional<Value>& index : indices) {
      if (!index) {
        ++axis;
        continue;
      }
      for (const Value part : IsMask(*index) ? CoordinatesByAxis(*index) : std::vector{*index}) {
        order_.push_back(axis++);
        indices_.push_back(Cast(part, DType::kInt64));
      }
    }
    if (order_.empty() || axis > x.rank()) {
      Fail(ErrorCode::kBadFile, "the indices do not fit a tensor of rank {}", x.rank());
    }
    const bool are_adjacent = order_.back() - order_.front() + 1 == std::ssize(order_);
    place_ = are_adjacent ? order_.front() : 0;
    for (const int64_t other : AxesFrom(x)) {
      if (std::ranges::count(order_, other) == 0) {
        order_.push_back(other);
      }
    }
  }

  Value Read() const {
    if (indices_.size() == 1) {
      return Gather(x_, order_[0], indices_[0]);
    }
    const Value points = Points();
    const Value slices = Op("GatherND", {Transpose(x_, order_), points});
    return Transpose(slices, Rotation(slices, points.rank() - 1, place_));
  }

  // `values` broadcasts to the shape that Read gives. `reduction` is ScatterND's.
  Value Write(Value values, std::string_view reduction) const {
    const Value read = Read();
    while (values.rank() > read.rank()) {
      values = Squeeze(values, {0});
    }
    const Value points = Points();
    const Value data = Transpose(x_, order_);
    const Shape added = infer::AxisRange(0, read.rank() - values.rank());
    values = Transpose(Unsqueeze(values, added), Rotation(read, place_, points.rank() - 1));
    std::vector<Value> sizes = SizesOf(points);
    sizes.pop_back();
    for (const int64_t axis : AxesFrom(data, std::ssize(indices_))) {
      sizes.push_back(SizeOf(data, axis));
    }
    const Value updates = Expand(Cast(values, x_.dtype()), sizes);
    const bool widens = reduction != "none";
    const Inputs inputs = {widens ? Upcast(data) : data, points,
                           widens ? Upcast(updates) : updates};
    const Value written = Op("ScatterND", inputs, {{"reduction", reduction}});
    return InverseTranspose(Cast(written, x_.dtype()), order_);
  }

 private:
  // The order that swaps the first `first` axes of `x` with the next `second`.
  static Shape Rotation(Value x, int64_t first, int64_t second) {
    Shape order = AxesFrom(x);
    std::rotate(order.begin(), order.begin() + first, order.begin() + first + second);
    return order;
  }

  // The indices, broadcast together and stacked on a last axis.
  Value Points() const {
    Value broadcast = indices_[0];
    for (size_t i = 1; i < indices_.size(); ++i) {
      broadcast = Expand(broadcast, SizesOf(indices_[i]));
    }
    const auto columns = MapTo<Value>(
        indices_, [&](Value index) { return Unsqueeze(Expand(index, SizesOf(broadcast)), {-1}); });
    return Concat(columns, -1);
  }

  Value x_;
  std::vector<Value> indices_;
  Shape order_;        // The indexed axes, then the others.
  int64_t place_ = 0;  // Where the indices' axes stand in the result.
};

Results IndexTensor(Call& call) {
  return AdvancedIndex(call.Self(), call.OptionalTensors(1, "indices")).Read();
}

Results IndexPut(Call& call) {
  const Value x = call.Self();
  const Indices indices = call.OptionalTensors(1, "indices");
  const Value values = call.Tensor(2, "values");
  if (call.Flag(3, "accumulate", false)) {
    return AdvancedIndex(x, indices).Write(values, "add");
  }
  // x[mask] = number needs no shapes that depend on data.
  if (indices.size() == 1 && indices[0] && IsMask(*indices[0]) && values.rank() == 0) {
    const Value mask = Unsqueeze(Cast(*indices[0], DType::kBool), AxesFrom(x, indices[0]->rank()));
    return Where(mask, Cast(values, x.dtype()), x);
  }
  return AdvancedIndex(x, indices).Write(values, "none");
}

AdvancedIndex Along(Value x, int64_t axis, Value index) {
  Indices indices(Axis(axis, x.rank()));
  indices.emplace_back(index);
  return {x, indices};
}

AdvancedIndex ReadSlices(Call& call) {
  return Along(AtLeastVector(call.Self()), call.Int(1, "dim"), Flatten(call.Tensor(2, "index")));
}

Results IndexSelect(Call& call) {
  return WithRankOf(ReadSlices(call).Read(), call.Self());
}

Results IndexAdd(Call& call) {
  const Value source = call.Tensor(3, "source");
  const Value alpha = Cast(call.TensorOrNumber(kKeyword, "alpha", 1).value, source.dtype());
  return WithRankOf(ReadSlices(call).Write(source * alpha, "add"), call.Self());
}

Results IndexCopyOrFill(Call& call) {
  return WithRankOf(ReadSlices(call).Write(call.Tensor(3, "source"), "none"), call.Self());
}

Results Take(Call& call) {
  return Gather(Flatten(call.Self()), 0, call.Tensor(1, "index"));
}

Results Nonzero(Call& call) {
  const Value x = call.Self();
  return Slice(SwapAxes(Coordinates(AtLeastVector(x)), 0, 1), 1, 0, x.rank());
}

Results NonzeroByAxis(Call& call) {
  return CoordinatesByAxis(AtLeastVector(call.Self()));
}

// The elements of self, broadcast with the mask, at which that is true.
AdvancedIndex ReadMasked(Call& call, Value x) {
  return {Flatten(x), {Flatten(Expand(call.Tensor(1, "mask"), SizesOf(x)))}};
}

Value BroadcastSelf(Call& call) {
  return Expand(call.Self(), SizesOf(call.Tensor(1, "mask")));
}

Results MaskedSelect(Call& call) {
  return ReadMasked(call, BroadcastSelf(call)).Read();
}

Results MaskedScatter(Call& call) {
  const Value x = BroadcastSelf(call);
  const AdvancedIndex selection = ReadMasked(call, x);
  const Value source = Flatten(call.Tensor(2, "source"));
  const Value used = Gather(source, 0, Iota(SizeOf(selection.Read(), 0)));
  return Reshape(selection.Write(used, "none"), SizesOf(x));
}

Results SelectScatter(Call& call) {
  const Value index = call.Size(3, "index");
  return Along(call.Self(), call.Int(2, "dim"), index).Write(call.Tensor(1, "src"), "none");
}

Results SliceScatter(Call& call) {
  const Value x = call.Self();
  const int64_t axis = call.Int(2, "dim", 0);
  const Value end = call.Size(4, "end", std::numeric_limits<int64_t>::max());
  const Value index =
      Slice(Iota(SizeOf(x, axis)), 0, call.Size(3, "start", 0), end, call.Int(5, "step", 1));
  return Along(x, axis, index).Write(call.Tensor(1, "src"), "none");
}

Results Put(Call& call) {
  const Value x = call.Self();
  const Inputs inputs = {Flatten(x), Flatten(call.Tensor(1, "index")),
                         Flatten(call.Tensor(2, "source"))};
  const std::string_view reduction = call.Flag(3, "accumulate", false) ? "add" : "none";
  return Reshape(Op("ScatterElements", inputs, {{"reduction", reduction}}), SizesOf(x));
}

Results NonzeroOfFixedCount(Call& call) {
  const Value rows = SwapAxes(Nonzero(call).values()[0], 0, 1);
  const Value missing = call.Size(kKeyword, "size") - SizeOf(rows, 1);
  return SwapAxes(
      PadLast(rows, {Int(call.emitter(), 0), missing}, call.Size(kKeyword, "fill_value", -1)), 0,
      1);
}

}  // namespace

std::vector<RuleRow> IndexingRules() {
  return {
      {"_unsafe_index.Tensor", IndexTensor},
      {"_unsafe_index_put", IndexPut},
      {"argwhere", Nonzero},
      {"index.Tensor", IndexTensor},
      {"index_add", IndexAdd},
      {"index_copy", IndexCopyOrFill},
      {"index_fill.int_Scalar", IndexCopyOrFill},
      {"index_fill.int_Tensor", IndexCopyOrFill},
      {"index_put", IndexPut},
      {"index_select", IndexSelect},
      {"masked_scatter", MaskedScatter},
      {"masked_select", MaskedSelect},
      {"nonzero", Nonzero},
      {"nonzero_numpy", NonzeroByAxis},
      {"nonzero_static", NonzeroOfFixedCount},
      {"put", Put},
      {"select_scatter", SelectScatter},
      {"slice_scatter", SliceScatter},
      {"take", Take},
      {"where", NonzeroByAxis},
  };
}

}  // namespace gconv::lower
