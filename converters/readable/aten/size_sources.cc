#include "converters/readable/aten/size_sources.h"

#include <algorithm>
#include <ranges>

#include "converters/readable/tree/instances.h"
#include "converters/readable/tree/modules.h"

namespace gconv::readable::aten {

void SizeSources::Enter(std::string_view path, std::span<const tree::CallStart> starts) {
  ++position_;
  const auto has_ended = [&](const OpenCall& call) {
    return (call.path != path && !tree::PathWithin(call.path, path)) ||
           std::ranges::count(starts, call.path, &tree::CallStart::path) > 0;
  };
  calls_.erase(std::find_if(calls_.begin() + 1, calls_.end(), has_ended), calls_.end());
  while (const std::optional<std::string_view> rest = tree::PathWithin(calls_.back().path, path)) {
    const std::string_view name = rest->substr(0, rest->find('.', 1));
    calls_.push_back({tree::JoinPath(calls_.back().path, name), position_});
  }
}

// A call has its arguments, and the operands of its own operators.
void SizeSources::Offer(ir::ValueId id, const ir::Type& type) {
  for (OpenCall& call : calls_) {
    const bool has_it = &call == &calls_.back() || defined_at_[id] < call.start;
    for (size_t axis = 0; has_it && type.shape && axis < type.shape->size(); ++axis) {
      if (const auto* formula = std::get_if<std::string>(&(*type.shape)[axis])) {
        call.sizes.try_emplace(*formula, id, axis);
      }
    }
  }
}

std::optional<std::pair<ir::ValueId, int64_t>> SizeSources::Find(const ir::Dim& size) const {
  const auto* formula = std::get_if<std::string>(&size);
  for (const OpenCall& call : std::views::reverse(calls_)) {
    if (formula != nullptr && call.sizes.contains(*formula)) {
      return call.sizes.at(*formula);
    }
  }
  return std::nullopt;
}

}  // namespace gconv::readable::aten
