// Describes a tensor, and compares tensors within a tolerance.

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <vector>

#include "base/elements.h"
#include "base/error.h"
#include "base/text.h"
#include "reports/reports.h"

namespace gconv::reports {
namespace {

struct Tolerance {
  double of_element;
  double of_scale;
};

// For f16 and bf16, two units in the last place of the element, and one of the tensor's scale.
Tolerance ToleranceFor(DType dtype) {
  if (dtype == DType::kBFloat16) {
    return {0x1p-6, 0x1p-7};
  }
  return dtype == DType::kFloat16 ? Tolerance{0x1p-9, 0x1p-10} : Tolerance{1e-3, 1e-4};
}

// The median of the distinct magnitudes, told apart by their leading bits. However many elements a
// mask fills or shifts, they count as a few. Zero has no scale of its own, and counts as 1.
double TypicalMagnitude(std::span<const double> values) {
  constexpr int kDroppedBits = 46;  // Of the 52 in a significand.
  std::vector<bool> seen(size_t{1} << (63 - kDroppedBits));
  std::vector<double> distinct;
  for (const double value : values) {
    const double magnitude = value == 0 ? 1 : std::fabs(value);
    const uint64_t key = std::bit_cast<uint64_t>(magnitude) >> kDroppedBits;
    if (std::isfinite(value) && !seen[key]) {
      seen[key] = true;
      distinct.push_back(magnitude);
    }
  }
  std::ranges::sort(distinct);
  return distinct.empty() ? 0 : distinct[(distinct.size() - 1) / 2];
}

// An element near zero is a difference of terms on the tensor's scale, and has their rounding
// errors. An outlier, such as a masked logit, says nothing of that scale, and counts as 0.1
// at most.
double ScaleOf(std::span<const double> values) {
  const double outlier = 100 * TypicalMagnitude(values);
  double scale = 0;
  for (const double value : values) {
    const double magnitude = std::isfinite(value) ? std::fabs(value) : 0;
    scale = std::max(scale, magnitude <= outlier ? magnitude : std::min(magnitude, 1.0) / 10);
  }
  return scale;
}

template <typename T, typename Close>
std::optional<std::string> CompareEach(const std::vector<T>& actual, const std::vector<T>& expected,
                                       const Close& close) {
  size_t count = 0;
  size_t first = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (!close(actual[i], expected[i]) && count++ == 0) {
      first = i;
    }
  }
  if (count == 0) {
    return std::nullopt;
  }
  return Format("differs in {} of {} elements; element {} is {}, not {}", count, expected.size(),
                first, actual[first], expected[first]);
}

std::optional<std::string> DescribeMismatch(const Array& actual, const Array& expected) {
  const DType dtype = expected.dtype;
  if (actual.dtype != dtype || actual.shape != expected.shape) {
    return Format("is {}, not {}", ToString(actual.dtype, actual.shape),
                  ToString(dtype, expected.shape));
  }
  if (!IsArithmetic(dtype)) {
    const bool same = AsText(actual.data.bytes()) == AsText(expected.data.bytes());
    return same ? std::nullopt : std::optional<std::string>("differs");
  }
  if (!IsFloat(dtype)) {
    return WithWideType(dtype, [&]<typename T>(T) {
      return CompareEach(ToVector<T>(actual), ToVector<T>(expected), std::equal_to());
    });
  }
  const std::vector<double> wanted = ToVector<double>(expected);
  const Tolerance tolerance = ToleranceFor(dtype);
  const double absolute = tolerance.of_scale * ScaleOf(wanted);
  return CompareEach(ToVector<double>(actual), wanted, [&](double x, double y) {
    if (!std::isfinite(y)) {
      return x == y || (std::isnan(x) && std::isnan(y));
    }
    return std::fabs(x - y) <= tolerance.of_element * std::fabs(y) + absolute;
  });
}

}  // namespace

std::string Describe(const NamedArray& tensor) {
  constexpr int64_t kShown = 10;
  const Array& array = tensor.array;
  const int64_t count = ElementCount(array.shape);
  std::string line = Format("{}: {}", Escape(tensor.name), ToString(array.dtype, array.shape));
  if (count == 0 || (!IsArithmetic(array.dtype) && array.dtype != DType::kString)) {
    return line;
  }
  line += " =";
  const std::string ending = count > kShown ? " ..." : "";
  if (array.dtype == DType::kString) {
    const std::vector<std::string_view> strings = UnpackStrings(array.data.bytes(), count);
    for (const std::string_view text : std::span(strings).first(std::min(count, kShown))) {
      line += ' ' + Quote(text);
    }
    return line + ending;
  }
  WithWideType(array.dtype, [&]<typename T>(T) {
    for (const T value : ToVector<T>({array.dtype, {std::min(count, kShown)}, array.data})) {
      if constexpr (std::is_integral_v<T>) {
        line += Format(" {}", value);
      } else {
        line += Format(" {:.4g}", value);
      }
    }
  });
  return line + ending;
}

std::vector<std::string> Compare(std::span<const NamedArray> actual,
                                 std::span<const NamedArray> expected) {
  std::vector<std::string> sentences;
  for (const NamedArray& wanted : expected) {
    const auto found = std::ranges::find(actual, wanted.name, &NamedArray::name);
    const std::optional<std::string> difference =
        found == actual.end() ? "is missing" : DescribeMismatch(found->array, wanted.array);
    if (difference) {
      sentences.push_back(Format("{} {}", Quote(wanted.name), *difference));
    }
  }
  return sentences;
}

}  // namespace gconv::reports
