#include "runtime/host/arrays.h"

#include <algorithm>
#include <utility>

#include "base/elements.h"
#include "base/error.h"
#include "base/ranges.h"
#include "trace/rules/call.h"

namespace gconv::runtime {
namespace {

// It is unsigned, so that no operator takes a string for an index.
constexpr DType kCodeType = DType::kUInt32;

// Finds the bytes of a run of an array's elements.
class Runs {
 public:
  explicit Runs(const Array& array) : bytes_(array.data.bytes()), width_(ByteWidth(array.dtype)) {
    if (array.dtype == DType::kString) {
      starts_.push_back(0);
      for (const std::string_view text : StringsOf(array)) {
        starts_.push_back(starts_.back() + sizeof(uint64_t) + text.size());
      }
    } else if (width_ == 0) {
      Fail(ErrorCode::kUnsupported, "gconv cannot rearrange {} elements here",
           DTypeName(array.dtype));
    }
  }

  Bytes operator()(int64_t first, int64_t count) const {
    return width_ > 0 ? bytes_.subspan(first * width_, count * width_)
                      : bytes_.subspan(starts_[first], starts_[first + count] - starts_[first]);
  }

 private:
  Bytes bytes_;
  int64_t width_;
  std::vector<size_t> starts_;  // Of each string, and then the end.
};

// An array of the runs that `for_each_run` passes to its argument.
template <typename ForEachRun>
Array Assemble(DType dtype, const Shape& shape, const ForEachRun& for_each_run) {
  if (ResultCount(shape) == 0) {
    return {dtype, shape, {}};
  }
  size_t size = 0;
  for_each_run([&](Bytes run) { size += run.size(); });
  const auto fill = [&](std::span<std::byte> bytes) {
    std::byte* next = bytes.data();
    for_each_run([&](Bytes run) { next = std::copy_n(run.data(), run.size(), next); });
  };
  return {dtype, shape, Storage::Build(size, fill)};
}

int64_t CountBefore(const Shape& shape, size_t axis) {
  return ElementCount(std::span(shape).first(axis));
}

int64_t CountFrom(const Shape& shape, size_t axis) {
  return ElementCount(std::span(shape).subspan(axis));
}

}  // namespace

int64_t ResultCount(const Shape& shape) {
  const std::optional<int64_t> count = CheckedElementCount(shape);
  if (!count) {
    Fail(ErrorCode::kInvalidInput, "a result of shape {} is negative or too large",
         ToString(shape));
  }
  return *count;
}

Array Zeros(DType dtype, const Shape& shape) {
  // An empty string is just its length.
  const int64_t size =
      ByteCount(dtype == DType::kString ? DType::kUInt64 : dtype, ResultCount(shape));
  const auto fill = [](std::span<std::byte> bytes) { std::ranges::fill(bytes, std::byte{0}); };
  return {dtype, shape, Storage::Build(size, fill)};
}

Array Flattened(const Array& x) {
  return {x.dtype, {ElementCount(x.shape)}, x.data};
}

Array Pick(const Array& x, size_t axis, std::span<const int64_t> positions) {
  const Runs runs(x);
  const int64_t outer = CountBefore(x.shape, axis);
  const int64_t inner = CountFrom(x.shape, axis + 1);
  Shape shape = x.shape;
  shape[axis] = std::ssize(positions);
  return Assemble(x.dtype, shape, [&](const auto& take) {
    for (int64_t row = 0; row < outer; ++row) {
      for (const int64_t position : positions) {
        take(runs((row * x.shape[axis] + position) * inner, inner));
      }
    }
  });
}

Array PickOne(const Array& x, size_t axis, int64_t position) {
  Shape shape = x.shape;
  shape.erase(shape.begin() + static_cast<int64_t>(axis));
  const int64_t size = ElementCount(shape) * ByteWidth(x.dtype);
  const bool contiguous = size > 0 && CountBefore(x.shape, axis) == 1;
  x.data.bytes();  // A weight is read once, so that all its slices share the memory.
  return {x.dtype, std::move(shape),
          contiguous ? x.data.Slice(position * size, size) : Pick(x, axis, {&position, 1}).data};
}

Array Concatenate(std::span<const Array> parts, int64_t axis) {
  const Array& first = parts[0];
  const size_t along = trace::Axis(axis, first.shape.size());
  Shape shape = first.shape;
  int64_t total = 0;
  std::vector<Runs> runs;
  runs.reserve(parts.size());
  for (const Array& part : parts) {
    shape[along] = along < part.shape.size() ? part.shape[along] : 0;
    if (part.dtype != first.dtype || part.shape != shape || shape[along] > kMaxElements - total) {
      Fail(ErrorCode::kInvalidInput, "cannot join {} and {} along axis {}",
           ToString(first.dtype, first.shape), ToString(part.dtype, part.shape), along);
    }
    total += shape[along];
    runs.emplace_back(part);
  }
  shape[along] = total;
  const int64_t outer = CountBefore(first.shape, along);
  const int64_t inner = CountFrom(first.shape, along + 1);
  return Assemble(first.dtype, shape, [&](const auto& take) {
    for (int64_t row = 0; row < outer; ++row) {
      for (size_t i = 0; i < parts.size(); ++i) {
        const int64_t count = parts[i].shape[along] * inner;
        take(runs[i](row * count, count));
      }
    }
  });
}

Array Stack(std::vector<Array> parts, int64_t axis) {
  for (const Array& part : parts) {
    if (part.dtype != parts[0].dtype || part.shape != parts[0].shape) {
      Fail(ErrorCode::kInvalidInput, "cannot stack {} and {}",
           ToString(parts[0].dtype, parts[0].shape), ToString(part.dtype, part.shape));
    }
  }
  const auto along = static_cast<int64_t>(trace::Axis(axis, parts[0].shape.size() + 1));
  for (Array& part : parts) {
    part.shape.insert(part.shape.begin() + along, 1);
  }
  return Concatenate(parts, along);
}

std::vector<std::string_view> StringsOf(const Array& array) {
  if (array.dtype != DType::kString) {
    Fail(ErrorCode::kInvalidInput, "it needs strings, not {}", ToString(array.dtype, array.shape));
  }
  return UnpackStrings(array.data.bytes(), ElementCount(array.shape));
}

Array MakeStrings(const Shape& shape, std::span<const std::string> strings) {
  const std::vector<std::string_view> views(strings.begin(), strings.end());
  return {DType::kString, shape, PackStrings(views)};
}

StringDictionary::StringDictionary(std::vector<Array> arrays) : owners_(std::move(arrays)) {
  for (const Array& array : owners_) {
    if (array.dtype == DType::kString) {
      words_.emplace_back();
      std::ranges::copy(StringsOf(array), std::back_inserter(words_));
    }
  }
  std::ranges::sort(words_);
  words_.erase(std::ranges::unique(words_).begin(), words_.end());
}

Array StringDictionary::Encode(const Array& array) const {
  if (array.dtype != DType::kString) {
    return array;
  }
  const auto codes = MapTo<int64_t>(StringsOf(array), [&](std::string_view text) {
    return std::ranges::lower_bound(words_, text) - words_.begin();
  });
  return MakeArray(kCodeType, array.shape, codes);
}

Array StringDictionary::Decode(const Array& array) const {
  if (words_.empty() || array.dtype != kCodeType) {
    return array;
  }
  if (std::ranges::count(owners_, kCodeType, &Array::dtype) > 0) {
    Fail(ErrorCode::kInvalidInput, "it mixes strings with numbers");
  }
  const auto strings = MapTo<std::string_view>(ToVector<int64_t>(array),
                                               [&](int64_t code) { return words_.at(code); });
  return {DType::kString, array.shape, PackStrings(strings)};
}

}  // namespace gconv::runtime
