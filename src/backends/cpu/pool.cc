#include <algorithm>
#include <array>

#include "backends/cpu/elementwise_loops.h"
#include "backends/cpu/taps.h"
#include "backends/cpu/task.h"
#include "backends/cpu/vector.h"
#include "base/dtype.h"
#include "prim/interpreter.h"

namespace gconv::cpu {
namespace {

void Combine(prim::Reduction kind, DType dtype, int64_t channels, Addresses pixels,
             std::byte* total) {
  if (dtype == DType::kFloat32) {
    CombineRows(kind, channels, pixels, AsFloats(total));
    return;
  }
  const auto op =
      kind == prim::Reduction::kSum ? prim::ElementwiseOp::kAdd : prim::ElementwiseOp::kMax;
  for (const std::byte* pixel : pixels) {
    ApplyElementwise(op, dtype, dtype, channels, {total, pixel}, total);
  }
}

}  // namespace

Task MakePool(const schedule::Step& step, const prim::Pool& kernel) {
  const DType dtype = step.output.dtype;
  const int64_t channels = step.output.shape[1];
  const int64_t bytes = ByteCount(dtype, channels);
  const Array identity = prim::IdentityOf(kernel.kind, dtype);
  const Array blank = GatherStrided(dtype, identity.data.bytes().data(), {channels}, Shape{0});
  const auto pool = [=, kind = kernel.kind, start = blank.data.bytes(), owner = blank.data,
                     taps = Taps(step, kernel.window)](Addresses inputs, std::byte* output,
                                                       int64_t pixel) {
    std::byte* total = output + pixel * bytes;
    std::copy_n(start.data(), bytes, total);
    std::array<const std::byte*, 32> pending;
    size_t count = 0;
    taps.ForEach(pixel, [&](int64_t, int64_t source) {
      if (count == pending.size()) {
        Combine(kind, dtype, channels, pending, total);
        count = 0;
      }
      pending[count++] = inputs[0] + source * bytes;
    });
    Combine(kind, dtype, channels, std::span(pending).first(count), total);
  };
  return ForEachRow(ElementCount(step.output.shape) / channels, channels, pool);
}

}  // namespace gconv::cpu
