#include "runtime/cache_growth.h"

#include <algorithm>
#include <bit>

#include "base/dtype.h"
#include "runtime/inputs.h"

namespace gconv::runtime {
namespace {

// See PaddingTracker.
constexpr int64_t kShortestPaddedPast = 2;

// A capacity is a multiple of this, which makes at most four of them from one power of 2 to the
// next. So plans are few, and the longest that a model's tables allow is usually one of them.
int64_t CapacityStep(int64_t needed) {
  constexpr int64_t kLeast = 256;
  return std::max(kLeast, static_cast<int64_t>(std::bit_floor<uint64_t>(needed - 1)) / 4);
}

}  // namespace

std::optional<int64_t> CacheGrowth::Length(const State& state) const {
  std::optional<int64_t> length;
  for (const Carry::Input& input : carry_.inputs()) {
    if (input.length_axis) {
      const auto kept = state.carried.find(input.name);
      const bool is_kept =
          kept != state.carried.end() && *input.length_axis < kept->second.shape.size();
      const int64_t own = is_kept ? kept->second.shape[*input.length_axis] : 0;
      if (length.value_or(own) != own) {
        return std::nullopt;
      }
      length = own;
    }
  }
  return length;
}

std::optional<Padding> CacheGrowth::ChoosePadding(const Slots& inputs, const State& state) const {
  const int64_t length = Length(state).value_or(0);
  if (length < kShortestPaddedPast) {
    return std::nullopt;
  }
  // A call like the last appends as much as that did, and any other is taken to be one token's.
  const size_t count = function_.body().inputs.size();
  bool is_steady = last_growth_ > 0;
  for (size_t i = 0; i < count && is_steady; ++i) {
    is_steady = !IsGiven(inputs, i) || IsAsBefore(inputs, i) ||
                AxisOfSize(inputs, i, length + last_growth_);
  }
  const int64_t room = is_steady ? last_growth_ : 1;
  const int64_t step = CapacityStep(length + room);
  const int64_t capacity = (length + room + step - 1) / step * step;
  Padding padding = {.room = room,
                     .capacity = capacity,
                     .max_slack = std::min(step - 1, capacity - room - kShortestPaddedPast)};
  for (const Carry::Input& input : carry_.inputs()) {
    if (input.length_axis) {
      padding.inputs.push_back({input.position, *input.length_axis, true});
    }
  }
  for (size_t i = 0; i < count; ++i) {
    if (IsGiven(inputs, i) && !IsAsBefore(inputs, i)) {
      if (const std::optional<size_t> axis = AxisOfSize(inputs, i, length + room)) {
        padding.inputs.push_back({i, *axis, false});
      }
    }
  }
  return padding.max_slack > 0 ? std::optional(padding) : std::nullopt;
}

void CacheGrowth::Observe(const Slots& inputs, int64_t growth) {
  last_growth_ = growth;
  last_shapes_.resize(function_.body().inputs.size());
  for (size_t i = 0; i < last_shapes_.size(); ++i) {
    if (IsGiven(inputs, i)) {
      last_shapes_[i] = inputs[i]->type().shape;
    }
  }
}

bool CacheGrowth::IsGiven(const Slots& inputs, size_t position) const {
  return inputs[position] && inputs[position]->kind() == Slot::Kind::kTensor &&
         std::ranges::count(carry_.inputs(), position, &Carry::Input::position) == 0;
}

bool CacheGrowth::IsAsBefore(const Slots& inputs, size_t position) const {
  return !last_shapes_.empty() && last_shapes_[position] == inputs[position]->type().shape;
}

// The last axis that has this size and is not declared to.
std::optional<size_t> CacheGrowth::AxisOfSize(const Slots& inputs, size_t position,
                                              int64_t size) const {
  const auto& [dtype, shape] = inputs[position]->type();
  const auto& declared = function_.values[function_.body().inputs[position]].type.shape;
  for (size_t axis = shape.size(); axis-- > 0 && IsArithmetic(dtype) && ElementCount(shape) > 0;) {
    if (shape[axis] == size && !(declared && FixedSize((*declared)[axis]))) {
      return axis;
    }
  }
  return std::nullopt;
}

Array PaddedWithZeros(const Array& array, size_t axis, int64_t size) {
  Shape shape = array.shape;
  shape[axis] = size;
  const size_t runs = ElementCount(std::span(shape).first(axis));
  const auto fill = [&](std::span<std::byte> padded) {
    std::ranges::fill(padded, std::byte{0});
    const size_t run = array.data.size() / runs;
    for (size_t i = 0; i < runs; ++i) {
      array.data.Read(i * run, padded.subspan(i * (padded.size() / runs), run));
    }
  };
  return {array.dtype, shape, Storage::Build(ByteCount(array.dtype, ElementCount(shape)), fill)};
}

}  // namespace gconv::runtime
