// Matrix products and convolutions.

#include <algorithm>
#include <utility>

#include "backends/cpu/in_place_product.h"
#include "backends/cpu/taps.h"
#include "backends/cpu/task.h"
#include "base/format.h"
#include "base/trace.h"

namespace gconv::cpu {
namespace {

Task FirstThen(Task first, std::function<Task()> make_steady) {
  return [task = std::move(first), make_steady = std::move(make_steady), runs = 0](
             Addresses inputs, std::byte* output) mutable {
    if (runs == 1) {
      task = make_steady();
    }
    runs = std::min(runs + 1, 2);
    task(inputs, output);
  };
}

template <typename T>
Task InPlaceMatMul(const plan::Step& step) {
  return [&step](Addresses inputs, std::byte* output) {
    const Shape& left = step.inputs[0].strides;
    const Shape& right = step.inputs[1].strides;
    const auto locate = [&](int64_t batch, int64_t row, std::span<const T*> pieces) {
      pieces[0] = reinterpret_cast<const T*>(inputs[0]) + batch * left[0] + row * left[1];
    };
    MultiplyInPlace<T>({.batch = step.output.shape[0],
                        .rows = step.output.shape[1],
                        .columns = step.output.shape[2],
                        .depth = step.inputs[0].shape[2],
                        .locate_left = locate,
                        .left_step = left[2],
                        .right = reinterpret_cast<const T*>(inputs[1]),
                        .right_batch_step = right[0],
                        .right_depth_step = right[1],
                        .right_column_step = right[2],
                        .result = reinterpret_cast<T*>(output),
                        .result_batch_step = step.output.strides[0],
                        .result_row_step = step.output.strides[1]});
  };
}

// Each group is one matrix of a batch.
template <typename T>
Task InPlaceConv(const plan::Step& step, const prim::Conv& kernel) {
  return [&step, &kernel, taps = Taps(step, kernel.window)](Addresses inputs, std::byte* output) {
    const plan::View& weight = step.inputs[1];
    const int64_t channels = weight.shape[1];
    const int64_t features = weight.shape[0] / kernel.groups;
    const auto locate = [&](int64_t group, int64_t pixel, std::span<const T*> pieces) {
      taps.ForEach(pixel, [&](int64_t tap, int64_t source) {
        pieces[tap] =
            reinterpret_cast<const T*>(inputs[0]) + (source * kernel.groups + group) * channels;
      });
    };
    MultiplyInPlace<T>({.batch = kernel.groups,
                        .rows = ElementCount(step.output.shape) / weight.shape[0],
                        .columns = features,
                        .taps = weight.strides[1],
                        .depth = channels,
                        .locate_left = locate,
                        .right = reinterpret_cast<const T*>(inputs[1]),
                        .right_batch_step = features * weight.strides[0],
                        .right_tap_step = 1,
                        .right_depth_step = weight.strides[1],
                        .right_column_step = weight.strides[0],
                        .result = reinterpret_cast<T*>(output),
                        .result_batch_step = features,
                        .result_row_step = weight.shape[0]});
  };
}

}  // namespace

Task MakeMatMul(const plan::Step& step, Constant* /*weight*/) {
  if (step.output.dtype == DType::kFloat64) {
    return InPlaceMatMul<double>(step);
  }
  return InPlaceMatMul<float>(step);
}

Task MakeConv(const plan::Step& step, const prim::Conv& kernel, Constant* weight) {
  if (step.output.dtype == DType::kFloat64) {
    return InPlaceConv<double>(step, kernel);
  }
  if (weight != nullptr && SuitsWinograd(step, kernel)) {
    const Task direct = InPlaceConv<float>(step, kernel);
    return FirstThen(direct, [&step, &kernel, weight, direct] {
      return MakeWinogradConv(step, kernel.window, *weight, direct);
    });
  }
  const bool depthwise = kernel.groups > 1 && step.inputs[0].shape[1] == kernel.groups &&
                         step.output.shape[1] == kernel.groups;
  return depthwise ? MakeDepthwiseConv(step, kernel.window) : InPlaceConv<float>(step, kernel);
}

}  // namespace gconv::cpu
