#include <algorithm>
#include <cstring>

#include "backends/cpu/task.h"
#include "base/dtype.h"
#include "prim/interpreter.h"

namespace gconv::cpu {
namespace {

// `bytes` is a compile-time constant for small items, so that memcpy is inlined.
template <typename Size>
Task GatherItems(const schedule::Step& step, Size bytes) {
  const int64_t size = step.inputs[0].shape[1];
  const int64_t count = step.output.shape[1];
  const int64_t inner = step.output.shape[2];
  const int64_t run = std::min(count, CeilDiv(kElementsPerThread / 8, inner));
  const int64_t runs = CeilDiv(count, run);
  const auto gather = [=](Addresses inputs, std::byte* output, int64_t job) {
    const int64_t outer = job / runs;
    const int64_t first = job % runs * run;
    const int64_t end = std::min(first + run, count);
    const auto* indices = reinterpret_cast<const int64_t*>(inputs[1]);
    const std::byte* source = inputs[0] + outer * size * bytes;
    std::byte* target = output + outer * count * bytes;
    for (int64_t i = first; i < end; ++i) {
      std::memcpy(target + i * bytes, source + indices[i] * bytes, bytes);
    }
  };
  return ForEachRow(step.output.shape[0] * runs, run * inner, gather);
}

}  // namespace

Task MakeGather(const schedule::Step& step) {
  switch (const int64_t bytes = step.output.shape[2] * ByteWidth(step.output.dtype)) {
    case 1:
      return GatherItems(step, std::integral_constant<int64_t, 1>());
    case 2:
      return GatherItems(step, std::integral_constant<int64_t, 2>());
    case 4:
      return GatherItems(step, std::integral_constant<int64_t, 4>());
    case 8:
      return GatherItems(step, std::integral_constant<int64_t, 8>());
    default:
      return GatherItems(step, bytes);
  }
}

Task MakeScatter(const schedule::Step& step, const prim::Scatter& kernel) {
  return [&step, kernel](Addresses inputs, std::byte* output) {
    const Shape& updates = step.inputs[1].shape;
    const std::span indices(reinterpret_cast<const int64_t*>(inputs[0]), updates[0]);
    prim::ScatterRows(kernel, step.output.dtype, updates[1], indices, inputs[1], output);
  };
}

}  // namespace gconv::cpu
