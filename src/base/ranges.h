#pragma once

#include <iterator>
#include <vector>

namespace gconv {

// Calls `function` on each element in order, and collects the results.
template <typename T, typename Range, typename Function>
std::vector<T> MapTo(Range&& range, const Function& function) {
  std::vector<T> results;
  results.reserve(std::size(range));
  for (auto&& element : range) {
    results.emplace_back(function(element));
  }
  return results;
}

}  // namespace gconv
