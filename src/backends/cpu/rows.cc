// Reductions, softmax and norms, which treat each row by itself.

#include <algorithm>

#include "backends/cpu/elementwise_loops.h"
#include "backends/cpu/task.h"
#include "backends/cpu/vector.h"

namespace gconv::cpu {

Task MakeReduce(const schedule::Step& step, const prim::Reduce& kernel) {
  const int64_t rows = step.output.shape[0];
  const int64_t size = step.inputs[0].shape[1];
  if (step.inputs[0].strides[1] != 1) {
    const auto reduce = [=](Addresses inputs, std::byte* output, int64_t group) {
      const int64_t first = group * kColumnsAtOnce;
      ReduceColumns(kernel.kind, size, rows, std::min(kColumnsAtOnce, rows - first),
                    AsFloats(inputs[0]) + first, AsFloats(output) + first);
    };
    return ForEachRow(CeilDiv(rows, kColumnsAtOnce), size * kColumnsAtOnce, reduce);
  }
  return ForEachRow(rows, size, [=](Addresses inputs, std::byte* output, int64_t row) {
    AsFloats(output)[row] = ReduceRow(kernel.kind, size, AsFloats(inputs[0]) + row * size);
  });
}

Task MakeSoftmax(const schedule::Step& step, const prim::Softmax& kernel) {
  const int64_t size = step.output.shape[1];
  return ForEachRow(
      step.output.shape[0], size, [=](Addresses inputs, std::byte* output, int64_t row) {
        SoftmaxRow(kernel, size, AsFloats(inputs[0]) + row * size, AsFloats(output) + row * size);
      });
}

Task MakeNorm(const schedule::Step& step, const prim::Norm& kernel) {
  const int64_t size = step.output.shape[1];
  const auto normalise = [&step, kernel, size](Addresses inputs, std::byte* output, int64_t row) {
    const auto row_of = [&](size_t input) {
      return inputs[input] + row * step.inputs[input].strides[0] * kFloatBytes;
    };
    std::byte* result = output + row * size * kFloatBytes;
    const std::byte* x = row_of(0);
    for (size_t addend = prim::Norm::kFirstAddend; addend < inputs.size(); ++addend) {
      ApplyElementwise(prim::ElementwiseOp::kAdd, DType::kFloat32, DType::kFloat32, size,
                       {x, row_of(addend)}, result);
      x = result;
    }
    NormRow(kernel, size, AsFloats(x), AsFloats(inputs[1]), AsFloats(inputs[2]), AsFloats(result));
  };
  return ForEachRow(step.output.shape[0], size, normalise);
}

}  // namespace gconv::cpu
