#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <span>

#include "backends/cpu/constants.h"
#include "base/cancellation.h"
#include "base/parallel.h"
#include "schedule/schedule.h"

namespace gconv::cpu {

// The addresses of the first elements of a step's input views.
using Addresses = std::span<const std::byte* const>;

// One step, ready to run.
using Task = std::function<void(Addresses inputs, std::byte* output)>;

inline constexpr int64_t kFloatBytes = sizeof(float);

inline const float* AsFloats(const std::byte* address) {
  return reinterpret_cast<const float*>(address);
}

inline float* AsFloats(std::byte* address) {
  return reinterpret_cast<float*>(address);
}

inline int64_t CeilDiv(int64_t size, int64_t step) {
  return (size + step - 1) / step;
}

// Less work than this is not worth handing to another thread.
inline constexpr int64_t kElementsPerThread = 8192;

// A task that calls `work(inputs, output, row)` for each of `rows`, which are `size` long.
template <typename Work>
Task ForEachRow(int64_t rows, int64_t size, Work work) {
  return [=](Addresses inputs, std::byte* output) {
    const int64_t grain = std::max<int64_t>(kElementsPerThread / size, 1);
    const auto run = [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end;) {
        ThrowIfCancelled();
        for (const int64_t stop = std::min(row + grain, end); row < stop; ++row) {
          work(inputs, output, row);
        }
      }
    };
    ParallelFor(rows, grain, std::ref(run));
  };
}

// The step must outlive its task. These take every dtype, and a gather's data needs no alignment.
Task MakeElementwise(const schedule::Step& step, const schedule::Elementwise& kernel);
Task MakeGather(const schedule::Step& step);
Task MakeScatter(const schedule::Step& step, const prim::Scatter& kernel);

// A lookup gathers a few rows from a large table, such as an embedding. `table` is the constant
// that holds the first input, and the task reads it itself.
bool IsLookup(const schedule::Step& step);
Task MakeLookup(const schedule::Step& step, Constant& table);

// This one takes every dtype but f16 and bf16.
Task MakePool(const schedule::Step& step, const prim::Pool& kernel);

// These take f32 and f64. The second input needs no alignment. If `weight` is given, it holds that
// input, and the task reads it from there instead of being given its address.
Task MakeMatMul(const schedule::Step& step, Constant* weight);
Task MakeConv(const schedule::Step& step, const prim::Conv& kernel, Constant* weight);

// A matmul or convolution whose weight is half-precision, quantised or integer. The weight is the
// inputs from the second on: its levels, and any scales and zero points. If they are all constants,
// `parts` holds them and the task reads them itself. If not, it is empty.
bool HasNarrowWeight(const schedule::Step& step);
size_t CountWeightInputs(const schedule::Step& step);
Task MakeNarrowMatMul(const schedule::Step& step, std::span<Constant* const> parts);

// This one takes f32 and i64.
Task MakeRunningSum(const schedule::Step& step);

// These take f32.
Task MakeReduce(const schedule::Step& step, const prim::Reduce& kernel);  // Not kProduct.
Task MakeArgReduce(const schedule::Step& step, const prim::ArgReduce& kernel);
Task MakeArgSort(const schedule::Step& step, const prim::ArgSort& kernel);
Task MakeSoftmax(const schedule::Step& step, const prim::Softmax& kernel);
Task MakeNorm(const schedule::Step& step, const prim::Norm& kernel);
// Its key and value may also be f16 or bf16.
Task MakeAttention(const schedule::Step& step);

// Winograd's algorithm, for the convolutions that suit it. `direct` is the fallback.
bool SuitsWinograd(const schedule::Step& step, const prim::Conv& kernel);
Task MakeWinogradConv(const schedule::Step& step, const prim::SlidingWindow& window,
                      Constant& weight, Task direct);

// Runs any primitive in any dtype, with the interpreter.
Task MakeReference(const schedule::Step& step);

}  // namespace gconv::cpu
