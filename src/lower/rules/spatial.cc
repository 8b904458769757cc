#include "lower/rules/spatial.h"

#include <algorithm>
#include <limits>

#include "base/dtype.h"
#include "base/error.h"
#include "lower/ops.h"

namespace gconv::lower {

Value ReadImage(Call& call) {
  const Value x = call.Self();
  if (!IsFloat(x.dtype())) {
    Fail(ErrorCode::kUnsupported, "the input is {}; convert it to floats", DTypeName(x.dtype()));
  }
  return x;
}

Shape PerAxis(Call& call, size_t position, std::string_view name, int64_t count, int64_t least,
              const std::optional<Shape>& fallback) {
  constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
  Shape numbers = call.Ints(position, name, fallback);
  if (numbers.empty() && fallback) {
    numbers = *fallback;
  }
  const auto in_range = [&](int64_t number) { return least <= number && number <= kMost; };
  if ((numbers.size() != 1 && std::ssize(numbers) != count) ||
      !std::ranges::all_of(numbers, in_range)) {
    Fail(ErrorCode::kBadFile, "{} is {}, and must be {} numbers from {} to {}", name,
         ToString(numbers), count, least, kMost);
  }
  return numbers.size() == 1 ? Shape(count, numbers[0]) : numbers;
}

Value AddBatch(Value x, int64_t count) {
  if (count < 1 || (x.rank() != count + 1 && x.rank() != count + 2)) {
    Fail(ErrorCode::kBadFile, "a tensor of rank {} is not an image with {} spatial axes", x.rank(),
         count);
  }
  return x.rank() == count + 1 ? Unsqueeze(x, {0}) : x;
}

Value DropBatch(Value result, Value x) {
  return result.rank() > x.rank() ? Squeeze(result, {0}) : result;
}

}  // namespace gconv::lower
