#include "lower/passes/layout.h"

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "lower/infer/tensor_info.h"

namespace gconv::lower::passes {
namespace {

using infer::AxisRange;
using infer::Dims;

constexpr std::string_view kContiguousFormat = "torch.contiguous_format";

Layout Ordered(const Shape& order) {
  return std::ranges::is_sorted(order) ? RowMajor() : order;
}

// The recorded sizes of the first operand, and of the first result.
std::optional<Dims> OperandDims(const ir::Function& function, const ir::Node& node) {
  return function.values[*FirstOperand(node)].type.shape;
}

std::optional<Dims> ResultDims(const ir::Function& function, const ir::Node& node) {
  const bool has_result = !node.outputs.empty() && node.outputs[0];
  return has_result ? function.values[*node.outputs[0]].type.shape : std::nullopt;
}

// The integers among the positional arguments as axes, or nothing if one is out of range.
Shape AxesGiven(const ir::Node& node, int64_t rank) {
  Shape axes;
  for (const ir::Datum& input : node.inputs) {
    ir::ForEachLeaf<int64_t>(input,
                             [&](int64_t axis) { axes.push_back(axis < 0 ? axis + rank : axis); });
  }
  const auto fits = [&](int64_t axis) { return axis >= 0 && axis < rank; };
  return std::ranges::all_of(axes, fits) ? axes : Shape();
}

// For each axis of the result, the operand's axis. Empty unless the node only permutes axes.
Shape Permutation(const ir::Node& node, int64_t rank) {
  const LayoutRule rule = TraitsOf(node.op).layout;
  Shape axes =
      rule == LayoutRule::kSwapsLastAxes ? Shape{rank - 2, rank - 1} : AxesGiven(node, rank);
  Shape order = AxisRange(0, rank);
  if (rule == LayoutRule::kPermutesAxes && std::ranges::is_permutation(axes, order)) {
    return axes;
  }
  const bool swaps = rule == LayoutRule::kSwapsAxes || rule == LayoutRule::kSwapsLastAxes;
  if (!swaps || axes.size() != 2 || rank < 2) {
    return {};
  }
  std::swap(order[axes[0]], order[axes[1]]);
  return order;
}

// Whether a view takes whole rows that follow one another.
bool TakesRows(const ir::Node& node) {
  const auto has = [&](size_t position, std::string_view name, int64_t fallback) {
    const ir::Datum* given = FindArgument(node, position, name);
    return given == nullptr || *given == ir::Datum(fallback);
  };
  return TraitsOf(node.op).layout == LayoutRule::kSlices && has(1, "dim", 0) && has(4, "step", 1);
}

Layout LayoutOfView(const ir::Node& node, const Layout& layout, const std::optional<Dims>& dims) {
  if (layout == RowMajor() && TakesRows(node)) {
    return layout;
  }
  const Shape sources = dims ? Permutation(node, std::ssize(*dims)) : Shape();
  if (!layout || sources.empty() || (!layout->empty() && layout->size() != sources.size())) {
    return std::nullopt;
  }
  Shape order = layout->empty() ? AxisRange(0, std::ssize(sources)) : *layout;
  for (int64_t& axis : order) {
    axis = std::ranges::find(sources, axis) - sources.begin();
  }
  return Ordered(order);
}

// Whether the axes from `first` up to `end` are adjacent and in order in memory, ignoring those
// of size 1.
bool AreAdjacent(Shape order, const Dims& dims, int64_t first, int64_t end) {
  std::erase_if(order, [&](int64_t axis) { return dims[axis] == ir::Dim(1); });
  const auto is_among = [&](int64_t axis) { return axis >= first && axis < end; };
  const auto run = std::ranges::find_if(order, is_among);
  const auto run_end = std::find_if_not(run, order.end(), is_among);
  return std::is_sorted(run, run_end) && std::none_of(run_end, order.end(), is_among);
}

// The half-open range of the operand's axes that a reshape merges or splits. It excludes the axes
// at either end whose sizes do not change.
std::pair<int64_t, int64_t> ReshapedAxes(const ir::Node& node, const Dims& from, const Dims& to) {
  if (node.op.name == "contiguous") {
    return {0, std::ssize(from)};
  }
  const auto same = [](const ir::Dim& a, const ir::Dim& b) { return infer::Same(a, b); };
  const int64_t first = std::ranges::mismatch(from, to, same).in1 - from.begin();
  const auto last =
      std::mismatch(from.rbegin(), from.rend() - first, to.rbegin(), to.rend() - first, same);
  return {first, from.rend() - last.first};
}

}  // namespace

Layout LayoutOf(const ir::Tensor& weight) {
  if (!weight.storage) {
    return std::nullopt;
  }
  Shape order = AxisRange(0, std::ssize(weight.sizes));
  std::ranges::sort(order, {},
                    [&](int64_t axis) { return std::pair(-weight.strides[axis], axis); });
  Shape sizes;
  Shape strides;
  for (const int64_t axis : order) {
    sizes.push_back(weight.sizes[axis]);
    strides.push_back(weight.strides[axis]);
  }
  return IsContiguous(sizes, strides) ? Ordered(order) : std::nullopt;
}

Layout ResultLayout(const ir::Function& function, const ir::Node& node,
                    const std::function<Layout(ir::ValueId)>& layout_of) {
  const LayoutRule rule = TraitsOf(node.op).layout;
  const std::string_view format = RequestedMemoryFormat(node);
  if (!format.empty() || rule == LayoutRule::kRowMajor) {
    // `to` returns a transposed operand as it is, even if it is asked for the contiguous format.
    const bool may_be_operand = AliasingOf(function, node) == Aliasing::kMayAlias &&
                                FirstOperand(node) != nullptr &&
                                layout_of(*FirstOperand(node)) != RowMajor();
    return !may_be_operand && (format.empty() || format == kContiguousFormat) ? RowMajor()
                                                                              : std::nullopt;
  }

  bool are_row_major = true;
  ir::ForEachArgument<ir::ValueId>(node, [&](ir::ValueId operand) {
    const ir::TypeKind kind = function.values[operand].type.kind;
    const bool is_tensor = kind == ir::TypeKind::kTensor || kind == ir::TypeKind::kUnknown;
    are_row_major = are_row_major && (!is_tensor || layout_of(operand) == RowMajor());
  });
  if (are_row_major &&
      (rule == LayoutRule::kRowMajorIfOperandsAre || rule == LayoutRule::kLikeFirstOperand)) {
    return RowMajor();
  }
  if (FirstOperand(node) == nullptr) {
    return std::nullopt;
  }

  Layout first = layout_of(*FirstOperand(node));
  const std::optional<Dims> dims = OperandDims(function, node);
  const std::optional<Dims> result = ResultDims(function, node);
  switch (AliasingOf(function, node)) {
    case Aliasing::kIdentity:
      return first;
    case Aliasing::kReshapeView:
      return first == RowMajor() ? first : std::nullopt;
    case Aliasing::kView:
      return LayoutOfView(node, first, dims);
    case Aliasing::kViewOrCopy:
      return first == RowMajor() || ResolveReshape(function, node, first, {}) == Aliasing::kNone
                 ? RowMajor()
                 : std::nullopt;
    default:
      const bool keeps_shape = dims && result && infer::Same(*dims, *result);
      return keeps_shape && rule == LayoutRule::kLikeFirstOperand ? first : std::nullopt;
  }
}

Aliasing ResolveReshape(const ir::Function& function, const ir::Node& node, const Layout& layout,
                        const Layout& base_layout) {
  const std::optional<Dims> from = OperandDims(function, node);
  const std::optional<Dims> to = ResultDims(function, node);
  const bool is_ordered = layout && from && to && layout->size() == from->size();
  const bool is_contiguous = node.op.name == "contiguous";
  const std::string_view format = RequestedMemoryFormat(node);
  if (!format.empty() && format != kContiguousFormat) {
    return Aliasing::kMayAlias;
  }
  // A `contiguous` is recorded without its format only if it copied for the example. Where that
  // contradicts the layout, the example was laid out otherwise than is assumed here.
  const bool has_copied = is_contiguous && node.inputs.size() == 1 && node.attributes.empty();
  const Aliasing view = has_copied ? Aliasing::kMayAlias : Aliasing::kReshapeView;
  if (!is_ordered) {
    const Aliasing unknown = has_copied && base_layout ? Aliasing::kNone : Aliasing::kMayAlias;
    return layout == RowMajor() ? view : unknown;
  }
  const auto [first, end] = ReshapedAxes(node, *from, *to);
  if (AreAdjacent(*layout, *from, first, end)) {
    return view;
  }
  const bool merges = std::ssize(*from) - std::ssize(*to) == end - first - 1;
  return is_contiguous || merges ? Aliasing::kNone : Aliasing::kMayAlias;
}

std::vector<Shape> CopyConditions(const ir::Function& function, const ir::Node& node,
                                  const Layout& layout) {
  const std::optional<Dims> from = OperandDims(function, node);
  const std::optional<Dims> to = ResultDims(function, node);
  if (!layout || !from || !to || layout->size() != from->size()) {
    return {};
  }
  const std::pair<int64_t, int64_t> range = ReshapedAxes(node, *from, *to);
  const auto is_among = [&](int64_t axis) { return axis >= range.first && axis < range.second; };
  Shape order = *layout;
  std::erase_if(order, [&](int64_t axis) { return (*from)[axis] == ir::Dim(1); });

  // Two of the axes are out of order, or another lies between them.
  std::vector<Shape> conditions;
  for (size_t outer = 0; outer < order.size(); ++outer) {
    for (size_t inner = outer + 1; inner < order.size() && is_among(order[outer]); ++inner) {
      if (is_among(order[inner]) && order[outer] > order[inner]) {
        conditions.push_back({order[outer], order[inner]});
      }
      for (size_t middle = outer + 1; middle < inner && is_among(order[inner]); ++middle) {
        if (!is_among(order[middle])) {
          conditions.push_back({order[outer], order[middle], order[inner]});
        }
      }
    }
  }
  return conditions;
}

}  // namespace gconv::lower::passes
