#include <algorithm>

#include "backends/cpu/maps.h"
#include "backends/cpu/taps.h"
#include "backends/cpu/task.h"
#include "base/dtype.h"
#include "base/parallel.h"
#include "prim/interpreter.h"

namespace gconv::cpu {

Task MakePool(const plan::Step& step, const prim::Pool& kernel) {
  const DType dtype = step.output.dtype;
  const int64_t channels = step.output.shape[1];
  const int64_t pixels = ElementCount(step.output.shape) / channels;
  const int64_t bytes = ByteCount(dtype, channels);
  const auto op = kernel.kind == prim::Reduction::kSum ? prim::MapOp::kAdd : prim::MapOp::kMax;
  const Array identity = prim::IdentityOf(kernel.kind, dtype);
  const Array blank = GatherStrided(dtype, identity.data.bytes().data(), {channels}, Shape{0});
  return [=, taps = Taps(step, kernel.window)](Addresses inputs, std::byte* output) {
    const Bytes start = blank.data.bytes();
    const auto run = [&](int64_t begin, int64_t end) {
      for (int64_t pixel = begin; pixel < end; ++pixel) {
        std::byte* total = output + pixel * bytes;
        std::ranges::copy(start, total);
        taps.ForEach(pixel, [&](int64_t, int64_t source) {
          MapElements(op, dtype, dtype, channels, {total, inputs[0] + source * bytes}, total);
        });
      }
    };
    ParallelFor(pixels, kElementsPerThread / channels, std::ref(run));
  };
}

}  // namespace gconv::cpu
