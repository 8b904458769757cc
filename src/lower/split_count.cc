#include "lower/split_count.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "ir/function.h"

namespace gconv::lower {
namespace {

// What an operator's second argument says if it is a number, and if it is a list.
enum class Cut {
  kBySize,      // The size of every piece; or that of each.
  kInChunks,    // The most pieces.
  kInSections,  // How many pieces; or where each but the first starts.
  kInSlices,    // The axis, of which each piece is one position.
};

struct Splitter {
  std::string_view name;
  Cut cut;
  std::string_view argument;
};

constexpr auto kSplitters = std::to_array<Splitter>({
    {"chunk", Cut::kInChunks, "chunks"},
    {"split", Cut::kBySize, "split_size"},
    {"split_copy", Cut::kBySize, "split_size"},
    {"split_with_sizes", Cut::kBySize, "split_sizes"},
    {"split_with_sizes_copy", Cut::kBySize, "split_sizes"},
    {"tensor_split", Cut::kInSections, "sections"},
    {"unbind", Cut::kInSlices, "dim"},
    {"unbind_copy", Cut::kInSlices, "dim"},
    {"unsafe_chunk", Cut::kInChunks, "chunks"},
    {"unsafe_split", Cut::kBySize, "split_size"},
});

const ir::Datum* Argument(const ir::Node& node, size_t position, std::string_view name) {
  return position < node.inputs.size() ? &node.inputs[position] : FindAttribute(node, name);
}

// Of two positive numbers.
int64_t DivideUp(int64_t dividend, int64_t divisor) {
  return (dividend - 1) / divisor + 1;
}

}  // namespace

std::optional<int64_t> CountSplitResults(const ir::Node& node,
                                         const std::function<Value(ir::ValueId)>& value_of) {
  const auto* splitter = std::ranges::find(kSplitters, node.op.name, &Splitter::name);
  const auto* whole = node.inputs.empty() ? nullptr : node.inputs[0].As<ir::ValueId>();
  if (node.op.domain != ir::kAtenDomain || splitter == kSplitters.end() || whole == nullptr) {
    return std::nullopt;
  }
  // One that is left out is 0.
  const auto integer = [&](const ir::Datum* datum) -> std::optional<int64_t> {
    if (datum != nullptr && datum->Is<ir::ValueId>()) {
      return value_of(*datum->As<ir::ValueId>()).AsInt();
    }
    return datum != nullptr && datum->Is<int64_t>() ? *datum->As<int64_t>() : 0;
  };
  const auto length_along = [&](const ir::Datum* dim) {
    const std::optional<int64_t> axis = integer(dim);
    return axis ? value_of(*whole).size(*axis) : std::nullopt;
  };

  const ir::Datum* how = Argument(node, 1, splitter->argument);
  if (splitter->cut == Cut::kInSlices) {
    return length_along(how);
  }
  if (const auto* list = how != nullptr ? how->As<ir::Collection>() : nullptr) {
    return std::ssize(list->items) + (splitter->cut == Cut::kInSections ? 1 : 0);
  }
  const int64_t number = integer(how).value_or(0);
  const int64_t length = length_along(Argument(node, 2, "dim")).value_or(0);
  if (number <= 0 || (splitter->cut == Cut::kBySize && length == 0)) {
    return std::nullopt;
  }
  if (splitter->cut == Cut::kInSections || length == 0) {
    return number;
  }
  return DivideUp(length, splitter->cut == Cut::kInChunks ? DivideUp(length, number) : number);
}

}  // namespace gconv::lower
