#include "prim/text.h"

#include <array>
#include <string_view>

#include "base/elements.h"
#include "base/format.h"
#include "base/overloaded.h"
#include "base/ranges.h"
#include "base/text.h"

namespace gconv::prim {
namespace {

std::string FormatKind(Reduction kind) {
  constexpr std::array kNames = {"sum", "product", "min", "max"};
  return Format("kind={}", kNames.at(static_cast<size_t>(kind)));
}

std::string FormatWindow(const SlidingWindow& window) {
  return Format("window={}, strides={}, dilations={}, pads=({}, {})", ToString(window.sizes),
                ToString(window.strides), ToString(window.dilations), ToString(window.pads_before),
                ToString(window.pads_after));
}

std::string FormatAttention(const Attention& op) {
  // The patterns follow the order of ScoreMod::Kind, and the names that of MaskedRowGuard.
  constexpr std::array kPatterns = {
      "scale({0:g})", "tanh", "round({1})", "add_mask", "fill_where({0:g})", "fill_unless({0:g})"};
  constexpr std::array kGuards = {"none", "zero_weights", "zero_masked_rows"};
  std::vector<std::string> mods;
  mods.reserve(op.score_mods.size());
  for (const ScoreMod& mod : op.score_mods) {
    const std::string_view dtype = DTypeName(mod.dtype);
    mods.push_back(VFormat(kPatterns.at(static_cast<size_t>(mod.kind)),
                           fmt::make_format_args(mod.number, dtype)));
  }
  return Format("score_mods=[{}], guard={}{}", Join(mods, ", "),
                kGuards.at(static_cast<size_t>(op.guard)), op.has_lengths ? ", has_lengths" : "");
}

std::string FormatConstant(const Array& array) {
  const bool scalar = ElementCount(array.shape) == 1 && IsArithmetic(array.dtype);
  return scalar ? FormatScalar(array.dtype, array.data.bytes().data()) : "...";
}

std::vector<std::string> NodeNames(const std::vector<NodeId>& ids) {
  return MapTo<std::string>(ids, [&](NodeId id) { return Format("%{}", id); });
}

}  // namespace

std::string ToText(const Graph& graph) {
  std::string text;
  for (size_t id = 0; id < graph.nodes.size(); ++id) {
    const auto& [op, operands, type, label] = graph.nodes[id];
    text += Format("%{}: {} = {}{}{}\n", id, ToString(type.dtype, type.shape),
                   FormatCall(op, NodeNames(operands)), label.empty() ? "" : "  # ", label);
  }
  return text + Format("return {}\n", Join(NodeNames(graph.outputs), ", "));
}

std::string FormatCall(const Op& op, std::vector<std::string> operands) {
  const auto call = [&](std::string_view name, const auto&... attributes) {
    (operands.push_back(attributes), ...);
    return Format("{}({})", name, Join(operands, ", "));
  };
  const Overloaded spell = {
      [&](const Input& x) { return call(x.is_state ? "state" : "input", std::to_string(x.index)); },
      [&](const Constant& x) { return call("constant", FormatConstant(x.value)); },
      [&](const Elementwise& x) { return call(InfoOf(x.op).name); },
      [&](const Reshape&) { return call("reshape"); },
      [&](const Reinterpret&) { return call("reinterpret"); },
      [&](const Permute& x) { return call("permute", "order=" + ToString(x.order)); },
      [&](const Broadcast&) { return call("broadcast"); },
      [&](const Slice& x) {
        return call("slice", "starts=" + ToString(x.starts), "steps=" + ToString(x.steps));
      },
      [&](const Concat& x) { return call("concat", Format("axis={}", x.axis)); },
      [&](const Gather&) { return call("gather"); },
      [&](const Scatter& x) { return call("scatter", x.kind ? FormatKind(*x.kind) : "kind=set"); },
      [&](const Scan& x) { return call("scan", FormatKind(x.kind)); },
      [&](const ArgSort& x) { return call("arg_sort", Format("descending={}", x.descending)); },
      [&](const Reduce& x) { return call("reduce", FormatKind(x.kind)); },
      [&](const ArgReduce& x) { return call("arg_reduce", FormatKind(x.kind)); },
      [&](const MatMul&) { return call("matmul"); },
      [&](const QuantizedMatMul& x) {
        return call("quantized_matmul", Format("levels={}", DTypeName(x.levels)),
                    Format("block_size={}", x.block_size),
                    Format("steps=[{}, {}]", x.row_step, x.column_step),
                    Format("may_quantize_input={}", x.may_quantize_input));
      },
      [&](const IntegerMatMul&) { return call("integer_matmul"); },
      [&](const IntegerConv& x) { return call("integer_conv", FormatWindow(x.window)); },
      [&](const Conv& x) {
        return call("conv", FormatWindow(x.window), Format("groups={}", x.groups));
      },
      [&](const Pool& x) { return call("pool", FormatWindow(x.window), FormatKind(x.kind)); },
      [&](const Softmax& x) { return call(x.log ? "log_softmax" : "softmax"); },
      [&](const Norm& x) {
        return call(x.center ? "layer_norm" : "rms_norm", Format("epsilon={:g}", x.epsilon));
      },
      [&](const Attention& x) { return call("attention", FormatAttention(x)); }};
  return std::visit(spell, op);
}

std::string FormatScalar(DType dtype, const std::byte* element) {
  return WithWideType(dtype, [&]<typename T>(T value) {
    LoadElements<T>(dtype, element, {&value, 1});
    return IsFloat(dtype) ? Format("{:g}", static_cast<double>(value)) : Format("{}", value);
  });
}

}  // namespace gconv::prim
