// Operators that keep some of their input, so that its elements decide their results' shapes.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/elements.h"
#include "runtime/host/arrays.h"
#include "runtime/host/steps.h"

namespace gconv::runtime {
namespace {

Slot Integers(const Shape& values) {
  return Slot(MakeArray(DType::kInt64, {std::ssize(values)}, values));
}

// Where the elements that are not zero are, in row-major order.
Shape TruePositions(const Array& x) {
  const std::vector<double> values = ToVector<double>(x);
  Shape positions;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (values[i] != 0) {
      positions.push_back(i);
    }
  }
  return positions;
}

std::vector<Slot> NonZero(const HostCall& call) {
  const Array x = call.Input(0);
  Shape positions = TruePositions(StringDictionary({x}).Encode(x));
  const size_t count = positions.size();
  Shape indices(x.shape.size() * count);
  for (size_t axis = x.shape.size(); axis-- > 0;) {
    for (size_t i = 0; i < count; ++i) {
      indices[axis * count + i] = positions[i] % x.shape[axis];
      positions[i] /= x.shape[axis];
    }
  }
  return {Slot(MakeArray(DType::kInt64, {std::ssize(x.shape), std::ssize(positions)}, indices))};
}

// Without an axis, an operator takes its input as a vector.
class OptionalAxis {
 public:
  explicit OptionalAxis(trace::Call& attributes)
      : flattens_(!attributes.Has("axis")), axis_(attributes.Int("axis", 0)) {}

  std::pair<Array, size_t> Apply(const Array& x) const {
    return flattens_ ? std::pair(Flattened(x), size_t{0})
                     : std::pair(x, trace::Axis(axis_, x.shape.size()));
  }

 private:
  bool flattens_;
  int64_t axis_;
};

HostStep Compress(const HostNode& host) {
  return [along = OptionalAxis(host.attributes)](const HostCall& call) -> std::vector<Slot> {
    const auto [x, axis] = along.Apply(call.Input(0));
    const Array condition = call.Input(1);
    const Shape positions = TruePositions(condition);
    if (condition.shape.size() != 1 || (!positions.empty() && positions.back() >= x.shape[axis])) {
      Fail(ErrorCode::kInvalidInput, "a condition of shape {} cannot pick from an axis of {}",
           ToString(condition.shape), x.shape[axis]);
    }
    return {Slot(Pick(x, axis, positions))};
  };
}

// Slices along an axis that are equal.
struct Group {
  int64_t first;
  std::span<const int64_t> members;
};

// Puts the positions along the axis in `order`, and returns its groups. NaN is last, and equal.
template <typename T>
std::vector<Group> SortSlices(const Array& x, size_t axis, Shape& order) {
  const std::vector<T> values = ToVector<T>(x);
  const int64_t inner = ElementCount(std::span(x.shape).subspan(axis + 1));
  const int64_t period = x.shape[axis] * inner;
  const auto below = [](T left, T right) {
    return left < right || (std::isnan(right) && !std::isnan(left));
  };
  const auto compare = [&](int64_t left, int64_t right) {
    for (auto row = values.begin(); row != values.end(); row += period) {
      for (int64_t i = 0; i < inner; ++i) {
        const T first = row[left * inner + i];
        const T second = row[right * inner + i];
        if (below(first, second) || below(second, first)) {
          return below(first, second) ? -1 : 1;
        }
      }
    }
    return 0;
  };
  order.resize(x.shape[axis]);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](int64_t left, int64_t right) {
    const int sign = compare(left, right);
    return sign != 0 ? sign < 0 : left < right;
  });
  std::vector<Group> groups;
  for (auto start = order.begin(); start != order.end();) {
    const auto end =
        std::find_if(start, order.end(), [&](int64_t i) { return compare(*start, i) != 0; });
    groups.push_back({*start, {start, end}});
    start = end;
  }
  return groups;
}

HostStep Unique(const HostNode& host) {
  const OptionalAxis along(host.attributes);
  const bool sorted = host.attributes.Flag("sorted", true);
  return [along, sorted](const HostCall& call) -> std::vector<Slot> {
    const std::pair<Array, size_t> input = along.Apply(call.Input(0));
    const Array keys = StringDictionary({input.first}).Encode(input.first);
    Shape order;
    std::vector<Group> groups = WithWideType(
        keys.dtype, [&]<typename T>(T) { return SortSlices<T>(keys, input.second, order); });
    if (!sorted) {
      std::ranges::sort(groups, {}, &Group::first);
    }
    Shape firsts;
    Shape inverse(order.size());
    Shape counts;
    for (const Group& group : groups) {
      for (const int64_t member : group.members) {
        inverse[member] = std::ssize(firsts);
      }
      firsts.push_back(group.first);
      counts.push_back(std::ssize(group.members));
    }
    return {Slot(Pick(input.first, input.second, firsts)), Integers(firsts), Integers(inverse),
            Integers(counts)};
  };
}

// Its arithmetic is f32's, which decides an overlap that lies on the threshold.
struct Box {
  std::array<float, 2> low;
  std::array<float, 2> high;

  float Area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

std::vector<Box> ReadBoxes(const Array& array, bool centered) {
  const std::vector<double> numbers = ToVector<double>(array);
  std::vector<Box> boxes(numbers.size() / 4);
  for (size_t i = 0; i < boxes.size(); ++i) {
    for (size_t axis = 0; axis < 2; ++axis) {
      const auto first = static_cast<float>(numbers[4 * i + axis]);
      const auto second = static_cast<float>(numbers[4 * i + axis + 2]);
      boxes[i].low[axis] = centered ? first - second / 2 : std::min(first, second);
      boxes[i].high[axis] = centered ? first + second / 2 : std::max(first, second);
    }
  }
  return boxes;
}

bool Overlap(const Box& left, const Box& right, float threshold) {
  Box common = {};
  for (size_t axis = 0; axis < 2; ++axis) {
    common.low[axis] = std::max(left.low[axis], right.low[axis]);
    common.high[axis] = std::min(left.high[axis], right.high[axis]);
    if (common.high[axis] <= common.low[axis]) {
      return false;
    }
  }
  return common.Area() / (left.Area() + right.Area() - common.Area()) > threshold;
}

struct Limits {
  int64_t count;
  float overlap;
  std::optional<double> score;
};

// The best boxes that overlap no better one. Of equal scores the earlier wins, and NaN never does.
Shape Suppress(std::span<const Box> boxes, std::span<const double> scores, const Limits& limits) {
  Shape candidates;
  for (int64_t i = 0; i < std::ssize(scores); ++i) {
    if (limits.score ? scores[i] > *limits.score : !std::isnan(scores[i])) {
      candidates.push_back(i);
    }
  }
  const auto worse = [&](int64_t left, int64_t right) {
    return scores[left] != scores[right] ? scores[left] < scores[right] : left > right;
  };
  std::ranges::make_heap(candidates, worse);
  Shape kept;
  for (; !candidates.empty() && std::ssize(kept) < limits.count; candidates.pop_back()) {
    std::ranges::pop_heap(candidates, worse);
    const Box& box = boxes[candidates.back()];
    if (std::ranges::none_of(kept,
                             [&](int64_t i) { return Overlap(boxes[i], box, limits.overlap); })) {
      kept.push_back(candidates.back());
    }
  }
  return kept;
}

Limits ReadLimits(const HostCall& call) {
  const auto has = [&](size_t i) {
    return call.Has(i) && ElementCount(call.Given(i).type().shape) > 0;
  };
  const double overlap = has(3) ? trace::OneNumber(call.Input(3)) : 0;
  if (!(overlap >= 0 && overlap <= 1)) {
    Fail(ErrorCode::kInvalidInput, "its overlap threshold must be from 0 to 1, not {}", overlap);
  }
  return {has(2) ? trace::OneInteger(call.Input(2)) : 0, static_cast<float>(overlap),
          has(4) ? std::optional(trace::OneNumber(call.Input(4))) : std::nullopt};
}

HostStep NonMaxSuppression(const HostNode& host) {
  const bool centered = host.attributes.Flag("center_point_box");
  return [centered](const HostCall& call) -> std::vector<Slot> {
    const Array corners = call.Input(0);
    const Array table = call.Input(1);
    const Shape& shape = table.shape;  // Batch, classes, boxes.
    if (shape.size() != 3 || corners.shape != Shape{shape[0], shape[2], 4}) {
      Fail(ErrorCode::kInvalidInput, "boxes of shape {} do not match scores of shape {}",
           ToString(corners.shape), ToString(shape));
    }
    const std::vector<Box> boxes = ReadBoxes(corners, centered);
    const std::vector<double> scores = ToVector<double>(table);
    const Limits limits = ReadLimits(call);
    const int64_t count = shape[2];
    Shape rows;
    for (int64_t row = 0; row * count < std::ssize(scores); ++row) {
      const int64_t image = row / shape[1];
      for (const int64_t box : Suppress(std::span(boxes).subspan(image * count, count),
                                        std::span(scores).subspan(row * count, count), limits)) {
        rows.insert(rows.end(), {image, row % shape[1], box});
      }
    }
    return {Slot(MakeArray(DType::kInt64, {std::ssize(rows) / 3, 3}, rows))};
  };
}

}  // namespace

const HostTable kSelectionSteps = {
    {"Compress", Compress, 2},
    {"NonMaxSuppression", NonMaxSuppression, 5},
    {"NonZero", Plain<NonZero>, 1},
    {"Unique", Unique, 1},
};

}  // namespace gconv::runtime
