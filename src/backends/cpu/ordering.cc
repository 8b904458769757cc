// Kernels whose results depend on the order of a row.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "backends/cpu/microkernel.h"
#include "backends/cpu/task.h"
#include "backends/cpu/vector.h"

namespace gconv::cpu {
namespace {

// An integer that sorts as the float does. The zeros are equal, and NaN is the largest.
uint32_t KeyOf(float x) {
  constexpr uint32_t kSign = uint32_t{1} << 31;
  const uint32_t bits = x == 0 ? 0 : std::bit_cast<uint32_t>(x);
  return std::isnan(x) ? UINT32_MAX : bits >= kSign ? ~bits : bits | kSign;
}

// Radix-sorts items by their upper 32 bits. Their lower 32 bits must be ascending already. Returns
// whichever of the two spans holds the result.
std::span<uint64_t> SortByKeys(std::span<uint64_t> items, std::span<uint64_t> spare) {
  constexpr int kDigitBits = 11;
  constexpr size_t kDigits = size_t{1} << kDigitBits;
  if (items.size() < kDigits / 8) {
    std::ranges::sort(items);
    return items;
  }
  for (int shift = 32; shift < 64; shift += kDigitBits) {
    std::array<uint32_t, kDigits> places{};
    for (const uint64_t item : items) {
      ++places[(item >> shift) % kDigits];
    }
    uint32_t total = 0;
    for (uint32_t& place : places) {
      total += std::exchange(place, total);
    }
    for (const uint64_t item : items) {
      spare[places[(item >> shift) % kDigits]++] = item;
    }
    std::swap(items, spare);
  }
  return items;
}

template <typename T, typename Total>
Task RunningSum(const schedule::Step& step) {
  const int64_t size = step.output.shape[1];
  const auto add = [size](Addresses inputs, std::byte* output, int64_t row) {
    Total total = 0;
    for (int64_t i = row * size; i < (row + 1) * size; ++i) {
      total += reinterpret_cast<const T*>(inputs[0])[i];
      reinterpret_cast<T*>(output)[i] = static_cast<T>(total);
    }
  };
  return ForEachRow(step.output.shape[0], size, add);
}

}  // namespace

Task MakeRunningSum(const schedule::Step& step) {
  return step.output.dtype == DType::kFloat32 ? RunningSum<float, double>(step)
                                              : RunningSum<uint64_t, uint64_t>(step);
}

Task MakeArgReduce(const schedule::Step& step, const prim::ArgReduce& kernel) {
  const int64_t size = step.inputs[0].shape[1];
  const auto find = [=](Addresses inputs, std::byte* output, int64_t row) {
    const float* x = AsFloats(inputs[0]) + row * size;
    const float best = ReduceRow(kernel.kind, size, x);
    reinterpret_cast<int64_t*>(output)[row] =
        std::find_if(x, x + size, [=](float value) { return value == best || std::isnan(value); }) -
        x;
  };
  return ForEachRow(step.output.shape[0], size, find);
}

Task MakeArgSort(const schedule::Step& step, const prim::ArgSort& kernel) {
  const int64_t size = step.output.shape[1];
  if (size > INT32_MAX) {
    return MakeReference(step);
  }
  const auto sort = [=](Addresses inputs, std::byte* output, int64_t row) {
    const std::span order(reinterpret_cast<uint64_t*>(output) + row * size, size);
    const std::span spare(reinterpret_cast<uint64_t*>(ThreadScratch(std::ssize(as_bytes(order)))),
                          size);
    for (int64_t i = 0; i < size; ++i) {
      const uint32_t key = KeyOf(AsFloats(inputs[0])[row * size + i]);
      order[i] = uint64_t{kernel.descending ? ~key : key} << 32 | i;
    }
    std::ranges::transform(SortByKeys(order, spare), order.begin(),
                           [](uint64_t item) { return item & UINT32_MAX; });
  };
  return ForEachRow(step.output.shape[0], size, sort);
}

}  // namespace gconv::cpu
