#include "lower/infer/infer.h"

#include <algorithm>
#include <unordered_map>

#include "base/ranges.h"
#include "lower/infer/rows.h"

namespace gconv::lower::infer {
namespace {

template <typename T>
const T* Find(std::span<const ir::Attribute> attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &ir::Attribute::name);
  return found == attributes.end() ? nullptr : found->value.template As<T>();
}

Rule FindRule(std::string_view op) {
  static const auto rules = [] {
    std::unordered_map<std::string_view, Rule> by_name;
    for (const auto family : {ElementwiseRows, LayerRows, SelectionRows, SequenceRows, ShapeRows}) {
      for (const Row& row : family()) {
        by_name.emplace(row.op, row.rule);
      }
    }
    return by_name;
  }();
  const auto found = rules.find(op);
  return found == rules.end() ? nullptr : found->second;
}

}  // namespace

const TensorInfo& NodeInfo::Input(size_t index) const {
  Require(Has(index), "an input is missing");
  return *inputs[index];
}

Dims NodeInfo::Elements(size_t index) const {
  const TensorInfo& input = Input(index);
  if (input.elements) {
    return *input.elements;
  }
  const std::optional<int64_t> length = input.dims.empty() ? 1 : Fixed(input.dims[0]);
  Require(input.dims.size() <= 1 && length && *length <= 2 * kMaxRank,
          "a list of sizes must be short and of fixed length");
  return Dims(*length);
}

Shape NodeInfo::ConstantElements(size_t index) const {
  const std::optional<Shape> elements = Fixed(Elements(index));
  Require(elements.has_value(), "its axes must be constants");
  return *elements;
}

int64_t NodeInfo::Int(std::string_view name, int64_t fallback) const {
  const auto* number = Find<int64_t>(attributes, name);
  return number != nullptr ? *number : fallback;
}

Shape NodeInfo::Ints(std::string_view name, const Shape& fallback) const {
  const auto* list = Find<ir::Collection>(attributes, name);
  if (list == nullptr) {
    return fallback;
  }
  return MapTo<int64_t>(list->items,
                        [&](const ir::Datum& item) { return std::get<int64_t>(item); });
}

std::string_view NodeInfo::String(std::string_view name) const {
  const auto* text = Find<std::string>(attributes, name);
  return text != nullptr ? std::string_view(*text) : "";
}

Results LikeInput(const NodeInfo& node) {
  return {{node.Input(0).dtype, node.Input(0).dims}};
}

std::vector<bool> AxisMask(const Shape& axes, int64_t rank) {
  std::vector<bool> listed(rank);
  for (const int64_t axis : axes) {
    Require(!listed[Axis(axis, rank)], "an axis is listed twice");
    listed[Axis(axis, rank)] = true;
  }
  return listed;
}

std::vector<TensorInfo> Infer(const NodeInfo& node) {
  const Rule rule = FindRule(node.op);
  if (rule == nullptr) {
    Fail(ErrorCode::kUnsupported, "gconv cannot infer the type of ONNX's {}", node.op);
  }
  return WithContext(node.op, [&] {
    Results results = rule(node);
    Require(results.size() >= node.result_count, "it has too many results");
    results.resize(node.result_count);
    for (const TensorInfo& result : results) {
      Require(std::ssize(result.dims) <= kMaxRank, "its result has too many axes");
      for (const ir::Dim& dim : result.dims) {
        const int64_t size = Fixed(dim).value_or(0);
        Require(size >= 0 && size <= kMaxElements, "a size is negative or too large");
      }
    }
    return results;
  });
}

}  // namespace gconv::lower::infer
