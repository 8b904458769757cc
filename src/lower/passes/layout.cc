#include "lower/passes/layout.h"

#include <algorithm>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

#include "base/format.h"

namespace gconv::lower::passes {
namespace {

using Dims = std::vector<ir::Dim>;

// Each list has its operators between spaces. The layout of any other's result is not known.
constexpr std::string_view kAlwaysRowMajor =
    " arange empty eye full linspace new_empty new_full new_ones new_zeros ones repeat zeros ";
constexpr std::string_view kRowMajorIfOperandsAre =
    " _log_softmax _softmax adaptive_avg_pool2d addmm amax amin avg_pool2d baddbmm batch_norm bmm"
    " cat conv1d conv2d conv3d conv_transpose1d conv_transpose2d convolution cumsum embedding"
    " gather group_norm index_select layer_norm linear log_softmax masked_fill matmul"
    " max_pool2d mean mm pad rms_norm softmax stack sum tril triu ";
constexpr std::string_view kLikeFirstOperand =
    " _to_copy abs add clamp clone cos div elu empty_like eq erf exp full_like ge gelu gt"
    " hardsigmoid hardswish hardtanh le leaky_relu lift_fresh_copy log lt maximum minimum mish mul"
    " ne neg ones_like pow reciprocal relu rsqrt sigmoid silu sin softplus sqrt square sub tanh to"
    " type_as where zeros_like ";

constexpr std::string_view kContiguousFormat = "torch.contiguous_format";

bool Lists(std::string_view list, const ir::Node& node) {
  return list.find(Format(" {} ", node.op.name)) != std::string_view::npos;
}

Shape Identity(size_t rank) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Layout Ordered(const Shape& order) {
  return std::ranges::is_sorted(order) ? RowMajor() : order;
}

// The recorded sizes of the first operand, and of the first result.
std::optional<Dims> OperandDims(const ir::Function& function, const ir::Node& node) {
  return function.values[std::get<ir::ValueId>(node.inputs[0])].type.shape;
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

// The operand's axis that each of the result's is, or an empty list if the node does more.
Shape Permutation(const ir::Node& node, int64_t rank) {
  Shape axes = Lists(" mT t ", node) ? Shape{rank - 2, rank - 1} : AxesGiven(node, rank);
  Shape order = Identity(rank);
  if (node.op.name == "permute" && std::ranges::is_permutation(axes, order)) {
    return axes;
  }
  if (!Lists(" mT swapaxes swapdims t transpose ", node) || axes.size() != 2 || rank < 2) {
    return {};
  }
  std::swap(order[axes[0]], order[axes[1]]);
  return order;
}

// Whether a view takes whole rows that follow one another.
bool TakesRows(const ir::Node& node) {
  const auto has = [&](size_t position, std::string_view name, int64_t fallback) {
    const ir::Datum* given =
        position < node.inputs.size() ? &node.inputs[position] : FindAttribute(node, name);
    return given == nullptr || *given == ir::Datum(fallback);
  };
  return Lists(" narrow select slice unbind ", node) && has(1, "dim", 0) && has(4, "step", 1);
}

Layout LayoutOfView(const ir::Node& node, const Layout& layout, const std::optional<Dims>& dims) {
  if (layout == RowMajor() && TakesRows(node)) {
    return layout;
  }
  const Shape sources = dims ? Permutation(node, std::ssize(*dims)) : Shape();
  if (!layout || sources.empty() || (!layout->empty() && layout->size() != sources.size())) {
    return std::nullopt;
  }
  Shape order = layout->empty() ? Identity(sources.size()) : *layout;
  for (int64_t& axis : order) {
    axis = std::ranges::find(sources, axis) - sources.begin();
  }
  return Ordered(order);
}

// Whether the axes from `first` up to `end` lie in memory as one, leaving aside those of size 1.
bool AreAdjacent(Shape order, const Dims& dims, int64_t first, int64_t end) {
  std::erase_if(order, [&](int64_t axis) { return dims[axis] == ir::Dim(1); });
  const auto is_among = [&](int64_t axis) { return axis >= first && axis < end; };
  const auto run = std::ranges::find_if(order, is_among);
  const auto run_end = std::find_if_not(run, order.end(), is_among);
  return std::is_sorted(run, run_end) && std::none_of(run_end, order.end(), is_among);
}

bool AreEqual(const ir::Dim& a, const ir::Dim& b) {
  return a == b && !std::holds_alternative<std::monostate>(a);
}

// The one that the node asks for, or "".
std::string_view MemoryFormat(const ir::Node& node) {
  std::string_view format = node.op.name == "contiguous" ? kContiguousFormat : "";
  ir::ForEachArgument<ir::Symbol>(node, [&](const ir::Symbol& symbol) {
    if (symbol.name != "torch.strided" && symbol.name != "torch.preserve_format") {
      format = symbol.name;
    }
  });
  return format;
}

// The operand's axes that a reshape regroups, from the first up to the second. The sizes that stay
// at either end take no part.
std::pair<int64_t, int64_t> RegroupedAxes(const ir::Node& node, const Dims& from, const Dims& to) {
  if (node.op.name == "contiguous") {
    return {0, std::ssize(from)};
  }
  const int64_t first = std::ranges::mismatch(from, to, AreEqual).in1 - from.begin();
  const auto last =
      std::mismatch(from.rbegin(), from.rend() - first, to.rbegin(), to.rend() - first, AreEqual);
  return {first, from.rend() - last.first};
}

}  // namespace

Layout LayoutOf(const ir::Tensor& weight) {
  if (!weight.storage) {
    return std::nullopt;
  }
  Shape order = Identity(weight.sizes.size());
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
  if (node.op.domain != ir::kAtenDomain) {
    const auto* same = node.inputs.empty() ? nullptr : node.inputs[0].As<ir::ValueId>();
    return same != nullptr && AliasingOf(function, node) == Aliasing::kSame ? layout_of(*same)
                                                                            : std::nullopt;
  }
  const std::string_view format = MemoryFormat(node);
  if (!format.empty() || Lists(kAlwaysRowMajor, node)) {
    return format.empty() || format == kContiguousFormat ? RowMajor() : std::nullopt;
  }

  bool are_row_major = true;
  ir::ForEachArgument<ir::ValueId>(node, [&](ir::ValueId operand) {
    const ir::TypeKind kind = function.values[operand].type.kind;
    const bool is_tensor = kind == ir::TypeKind::kTensor || kind == ir::TypeKind::kUnknown;
    are_row_major = are_row_major && (!is_tensor || layout_of(operand) == RowMajor());
  });
  if (are_row_major && (Lists(kRowMajorIfOperandsAre, node) || Lists(kLikeFirstOperand, node))) {
    return RowMajor();
  }
  if (node.inputs.empty() || !node.inputs[0].Is<ir::ValueId>()) {
    return std::nullopt;
  }

  Layout first = layout_of(std::get<ir::ValueId>(node.inputs[0]));
  const std::optional<Dims> dims = OperandDims(function, node);
  const std::optional<Dims> result = ResultDims(function, node);
  switch (AliasingOf(function, node)) {
    case Aliasing::kSame:
      return first;
    case Aliasing::kRegroup:
      return first == RowMajor() ? first : std::nullopt;
    case Aliasing::kView:
      return LayoutOfView(node, first, dims);
    case Aliasing::kReshape:
      return first == RowMajor() || ResolveReshape(function, node, first) == Aliasing::kNone
                 ? RowMajor()
                 : std::nullopt;
    default:
      const bool keeps_shape = dims && result && std::ranges::equal(*dims, *result, AreEqual);
      return keeps_shape && Lists(kLikeFirstOperand, node) ? first : std::nullopt;
  }
}

Aliasing ResolveReshape(const ir::Function& function, const ir::Node& node, const Layout& layout) {
  const std::optional<Dims> from = OperandDims(function, node);
  const std::optional<Dims> to = ResultDims(function, node);
  const bool is_ordered = layout && from && to && layout->size() == from->size();
  const bool is_contiguous = node.op.name == "contiguous";
  if (is_contiguous && MemoryFormat(node) != kContiguousFormat) {
    return Aliasing::kUnsure;
  }
  // A `contiguous` is recorded without its format only if it copied for the example. Where that
  // contradicts the layout, the example was laid out otherwise than is assumed here.
  const bool has_copied = is_contiguous && node.inputs.size() == 1 && node.attributes.empty();
  const Aliasing view = has_copied ? Aliasing::kUnsure : Aliasing::kRegroup;
  if (!is_ordered) {
    const Aliasing unknown = has_copied ? Aliasing::kNone : Aliasing::kUnsure;
    return layout == RowMajor() ? view : unknown;
  }
  const auto [first, end] = RegroupedAxes(node, *from, *to);
  if (AreAdjacent(*layout, *from, first, end)) {
    return view;
  }
  const bool merges = std::ssize(*from) - std::ssize(*to) == end - first - 1;
  return is_contiguous || merges ? Aliasing::kNone : Aliasing::kUnsure;
}

std::vector<Shape> CopyConditions(const ir::Function& function, const ir::Node& node,
                                  const Layout& layout) {
  const std::optional<Dims> from = OperandDims(function, node);
  const std::optional<Dims> to = ResultDims(function, node);
  if (!layout || !from || !to || layout->size() != from->size()) {
    return {};
  }
  const std::pair<int64_t, int64_t> range = RegroupedAxes(node, *from, *to);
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
