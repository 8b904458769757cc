// Kernels that treat each row by itself.

#include <algorithm>

#include "backends/cpu/maps.h"
#include "backends/cpu/task.h"
#include "backends/cpu/vector.h"
#include "base/dtype.h"
#include "base/parallel.h"
#include "prim/interpreter.h"

namespace gconv::cpu {
namespace {

// A task that calls `work(inputs, output, row)` for each of `rows`, which are `size` long.
template <typename Work>
Task ForEachRow(int64_t rows, int64_t size, Work work) {
  return [=](Addresses inputs, std::byte* output) {
    const auto run = [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        work(inputs, output, row);
      }
    };
    ParallelFor(rows, kElementsPerThread / size, std::ref(run));
  };
}

}  // namespace

Task MakeGather(const plan::Step& step) {
  const Shape& data = step.inputs[0].shape;
  const int64_t size = data[1];
  const int64_t count = step.inputs[1].shape[0];
  const int64_t bytes = data[2] * ByteWidth(step.output.dtype);
  return ForEachRow(
      data[0] * count, data[2], [=](Addresses inputs, std::byte* output, int64_t row) {
        const int64_t index = reinterpret_cast<const int64_t*>(inputs[1])[row % count];
        std::copy_n(inputs[0] + (row / count * size + index) * bytes, bytes, output + row * bytes);
      });
}

Task MakeScatter(const plan::Step& step, const prim::Scatter& kernel) {
  return [&step, kernel](Addresses inputs, std::byte* output) {
    const Shape& updates = step.inputs[1].shape;
    const std::span indices(reinterpret_cast<const int64_t*>(inputs[0]), updates[0]);
    prim::ScatterRows(kernel, step.output.dtype, updates[1], indices, inputs[1], output);
  };
}

Task MakeReduce(const plan::Step& step, const prim::Reduce& kernel) {
  const int64_t rows = step.output.shape[0];
  const int64_t size = step.inputs[0].shape[1];
  if (step.inputs[0].strides[1] != 1) {
    const auto reduce = [=](Addresses inputs, std::byte* output, int64_t group) {
      const int64_t first = group * kColumnsAtOnce;
      ReduceColumns(kernel.kind, size, rows, std::min(kColumnsAtOnce, rows - first),
                    AsFloats(inputs[0]) + first, AsFloats(output) + first);
    };
    return ForEachRow(Ceil(rows, kColumnsAtOnce), size * kColumnsAtOnce, reduce);
  }
  return ForEachRow(rows, size, [=](Addresses inputs, std::byte* output, int64_t row) {
    AsFloats(output)[row] = ReduceRow(kernel.kind, size, AsFloats(inputs[0]) + row * size);
  });
}

Task MakeSoftmax(const plan::Step& step, const prim::Softmax& kernel) {
  const int64_t size = step.output.shape[1];
  return ForEachRow(
      step.output.shape[0], size, [=](Addresses inputs, std::byte* output, int64_t row) {
        SoftmaxRow(kernel, size, AsFloats(inputs[0]) + row * size, AsFloats(output) + row * size);
      });
}

Task MakeNorm(const plan::Step& step, const prim::Norm& kernel) {
  const int64_t size = step.output.shape[1];
  const auto normalise = [&step, kernel, size](Addresses inputs, std::byte* output, int64_t row) {
    const auto row_of = [&](size_t input) {
      return inputs[input] + row * step.inputs[input].strides[0] * kFloatBytes;
    };
    std::byte* result = output + row * size * kFloatBytes;
    const std::byte* x = row_of(0);
    for (size_t addend = prim::Norm::kFirstAddend; addend < inputs.size(); ++addend) {
      MapElements(prim::MapOp::kAdd, DType::kFloat32, DType::kFloat32, size, {x, row_of(addend)},
                  result);
      x = result;
    }
    NormRow(kernel, size, AsFloats(x), AsFloats(inputs[1]), AsFloats(inputs[2]), AsFloats(result));
  };
  return ForEachRow(step.output.shape[0], size, normalise);
}

}  // namespace gconv::cpu
