#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "lower/call.h"

// What the rules that slide a window over an image share.

namespace gconv::lower {

// The first argument, which is refused unless it is of floats.
Value ReadImage(Call& call);

// An argument with a number, at least `least`, for each of `count` axes. One number stands for
// all of them, and an empty list is absent.
Shape PerAxis(Call& call, size_t position, std::string_view name, int64_t count, int64_t least,
              const std::optional<Shape>& fallback = std::nullopt);

// ONNX's pads: the amounts before each axis, then those after.
template <typename Amount>
std::vector<Amount> JoinPads(std::vector<Amount> before, const std::vector<Amount>& after) {
  before.insert(before.end(), after.begin(), after.end());
  return before;
}

// PyTorch lets an image of `count` spatial axes go without its batch axis, and ONNX does not.
Value AddBatch(Value x, int64_t count);
Value DropBatch(Value result, Value x);

}  // namespace gconv::lower
