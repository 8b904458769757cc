#include "repro/input.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/elements.h"
#include "base/error.h"
#include "base/text.h"

namespace gconv::repro {
namespace {

constexpr uint64_t kDraws = uint64_t{1} << 32;

// This and the two Draw functions do as `draw_elements` in support.py does.
uint32_t HashPosition(uint32_t position, uint32_t seed) {
  uint32_t bits = position + (seed + 1) * 0x9e3779b9U;
  for (int round = 0; round < 2; ++round) {
    bits = (bits ^ (bits >> 16)) * 0x45d9f3bU;
  }
  return bits ^ (bits >> 16);
}

template <typename T>
T As(const Number& number) {
  return std::visit([](auto value) { return static_cast<T>(value); }, number);
}

Array DrawFloats(const Input& input, int64_t count) {
  const auto low = As<double>(input.low);
  const auto high = As<double>(input.high);
  std::vector<double> values(count, low);
  for (size_t i = 0; low < high && i < values.size(); ++i) {
    const double share = HashPosition(static_cast<uint32_t>(i), input.seed) * 0x1p-32;
    values[i] = std::clamp(low * (1 - share) + high * share, low, high);
  }
  return MakeArray(input.dtype, {count}, values);
}

Array DrawIntegers(const Input& input, int64_t count) {
  const auto low = As<uint64_t>(input.low);
  const uint64_t choices = std::min(As<uint64_t>(input.high) - low, kDraws - 1) + 1;
  std::vector<uint64_t> values(count);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = low + HashPosition(static_cast<uint32_t>(i), input.seed) % choices;
  }
  return MakeArray(input.dtype, {count}, values);
}

// How many elements of storage the strides reach.
int64_t Extent(const Input& input) {
  int64_t extent = 1;
  for (size_t axis = 0; axis < input.shape.size(); ++axis) {
    const int64_t steps = input.shape[axis] - 1;
    const int64_t stride = input.strides[axis];
    if (stride < 0 || (steps > 0 && stride > (kMaxElements - extent) / steps)) {
      Fail(ErrorCode::kBadFile, "input {} has a stride of {}", Quote(input.name), stride);
    }
    extent += steps > 0 ? steps * stride : 0;
  }
  return ElementCount(input.shape) == 0 ? 0 : extent;
}

}  // namespace

Input RealInput(std::string name, Array values) {
  Input input = RandomInput(std::move(name), values.dtype, values.shape, 0);
  // One finite element is its own range, which keeps it in the script.
  if (ElementCount(values.shape) == 1 && IsArithmetic(values.dtype) &&
      values.dtype != DType::kUInt64 && std::isfinite(ToVector<double>(values)[0])) {
    input.low = IsFloat(values.dtype) ? Number(ToVector<double>(values)[0])
                                      : Number(ToVector<int64_t>(values)[0]);
    input.high = input.low;
  } else {
    input.values = std::move(values);
  }
  return input;
}

Input RandomInput(std::string name, DType dtype, Shape shape, uint32_t seed) {
  const bool fractional = IsFloat(dtype) || KindOf(dtype) == DTypeKind::kComplex;
  Shape strides = ContiguousStrides(shape);
  return {.name = std::move(name),
          .dtype = dtype,
          .shape = std::move(shape),
          .strides = std::move(strides),
          .low = fractional ? Number(-1.0) : Number(int64_t{0}),
          .high = fractional ? Number(1.0) : Number(int64_t{1}),
          .seed = seed};
}

Array Elements(const Input& input) {
  if (input.values) {
    return *input.values;
  }
  if (!IsArithmetic(input.dtype)) {
    Fail(ErrorCode::kUnsupported, "cannot make up input {}, which is {}. Give the inputs.",
         Quote(input.name), ToString(input.dtype, input.shape));
  }
  const Array storage = (IsFloat(input.dtype) ? DrawFloats : DrawIntegers)(input, Extent(input));
  if (ElementCount(input.shape) == 0 || IsContiguous(input.shape, input.strides)) {
    return {input.dtype, input.shape, storage.data};
  }
  return GatherStrided(input.dtype, storage.data.bytes().data(), input.shape, input.strides);
}

}  // namespace gconv::repro
