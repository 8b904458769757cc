#include "lower/split_count.h"

#include <array>
#include <string_view>

#include "ir/function.h"
#include "lower/op_traits.h"

namespace gconv::lower {
namespace {

// The name of the second argument, for each SplitKind.
constexpr auto kSplitArguments =
    std::to_array<std::string_view>({"", "chunks", "sections", "split_size", "split_sizes", "dim"});

// Of two positive numbers.
int64_t DivideUp(int64_t dividend, int64_t divisor) {
  return (dividend - 1) / divisor + 1;
}

}  // namespace

std::optional<int64_t> CountSplitResults(const ir::Node& node,
                                         const std::function<Value(ir::ValueId)>& value_of) {
  const SplitKind kind = TraitsOf(node.op).split;
  const ir::ValueId* whole = FirstOperand(node);
  if (kind == SplitKind::kNoSplit || whole == nullptr) {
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

  const ir::Datum* how = FindArgument(node, 1, kSplitArguments.at(static_cast<size_t>(kind)));
  if (kind == SplitKind::kUnbind) {
    return length_along(how);
  }
  if (const auto* list = how != nullptr ? how->As<ir::Collection>() : nullptr) {
    return std::ssize(list->items) + (kind == SplitKind::kSections ? 1 : 0);
  }
  const int64_t number = integer(how).value_or(0);
  const int64_t length = length_along(FindArgument(node, 2, "dim")).value_or(0);
  const bool is_by_size = kind == SplitKind::kSplitSize || kind == SplitKind::kSplitSizes;
  if (number <= 0 || (is_by_size && length == 0)) {
    return std::nullopt;
  }
  if (kind == SplitKind::kSections || length == 0) {
    return number;
  }
  return DivideUp(length, kind == SplitKind::kChunks ? DivideUp(length, number) : number);
}

}  // namespace gconv::lower
