// The tasks for matmul and convolution steps, which both run as a Gemm.

#include <cstdlib>
#include <functional>

#include "backends/cpu/epilogue.h"
#include "backends/cpu/gemm.h"
#include "backends/cpu/task.h"
#include "base/dtype.h"
#include "base/format.h"
#include "schedule/instructions.h"

namespace gconv::cpu {
namespace {

Gemm MatMulOf(const schedule::Step& step) {
  const Shape& left = step.inputs[0].strides;
  const Shape& right = step.inputs[1].strides;
  return {.batch = step.output.shape[0],
          .rows = step.output.shape[1],
          .columns = step.output.shape[2],
          .depth = step.inputs[0].shape[2],
          .left_batch_step = left[0],
          .left_segment_step = left[1],
          .left_step = left[2],
          .right_batch_step = right[0],
          .right_row_step = right[1],
          .right_column_step = right[2],
          .result_batch_step = step.output.strides[0],
          .result_row_step = step.output.strides[1]};
}

// Each group is one matrix of a batch, unless the convolution is depthwise.
Gemm ConvOf(const schedule::Step& step, const prim::Conv& kernel) {
  const schedule::View& weight = step.inputs[1];
  const int64_t features = weight.shape[0];
  const int64_t channels = step.inputs[0].shape[1];
  const bool depthwise = step.output.dtype == DType::kFloat32 && kernel.groups > 1 &&
                         channels == kernel.groups && features == kernel.groups;
  const int64_t batch = depthwise ? 1 : kernel.groups;
  return {.batch = batch,
          .rows = ElementCount(step.output.shape) / features,
          .columns = features / batch,
          .taps = weight.strides[1],
          .depth = weight.shape[1],
          .depthwise = depthwise,
          .left_batch_step = weight.shape[1],
          .left_segment_step = channels,
          .right_batch_step = features / batch * weight.strides[0],
          .right_row_step = 1,
          .right_column_step = weight.strides[0],
          .result_batch_step = features / batch,
          .result_row_step = features};
}

// Matmuls with equal keys pack a constant in the same way, and so can share the copy.
std::string PanelsKey(const schedule::View& weight, const Gemm& gemm) {
  return Format("panels {} {} {} {} {} {} {} {} {}", DTypeName(weight.dtype), weight.offset,
                gemm.batch, gemm.columns, gemm.taps, gemm.depth, gemm.right_batch_step,
                gemm.right_row_step, gemm.right_column_step);
}

std::function<int64_t(int64_t)> WordLocator(const schedule::Step& step, const Gemm& gemm) {
  const bool by_rows = gemm.right_row_step == gemm.columns && gemm.right_column_step == 1;
  const bool by_columns = gemm.right_row_step == 1 && gemm.right_column_step == gemm.depth;
  if (step.output.dtype != DType::kFloat32 || gemm.batch != 1 || gemm.taps != 1 ||
      (!by_rows && !by_columns)) {
    return nullptr;
  }
  return [gemm, by_rows](int64_t offset) {
    const auto [major, minor] = std::div(offset / kFloatBytes, by_rows ? gemm.columns : gemm.depth);
    return kFloatBytes * PanelIndex(gemm, Microkernels<float>()[0], by_rows ? major : minor,
                                    by_rows ? minor : major);
  };
}

template <typename T>
class GemmTask {
 public:
  GemmTask(const schedule::Step& step, const Gemm& gemm, std::optional<Taps> window,
           Constant* weight)
      : gemm_(gemm), window_(window), epilogue_(step) {
    if (weight != nullptr) {
      const auto fill = [gemm](const std::byte* original, std::byte* copy) {
        PackPanels(gemm, original, Microkernels<T>()[0], reinterpret_cast<T*>(copy));
      };
      panels_ =
          weight->Packed(PanelsKey(step.inputs[1], gemm), step.inputs[1],
                         {PanelBytes(gemm, Microkernels<T>()[0]), fill, WordLocator(step, gemm)});
    }
  }

  void operator()(Addresses inputs, std::byte* output) {
    const Microkernel<T>& kernel = Microkernels<T>()[0];
    gemm_.window = window_ ? &*window_ : nullptr;
    GemmOperands<T> operands = {.left = reinterpret_cast<const T*>(inputs[0]),
                                .right = inputs[1],
                                .result = reinterpret_cast<T*>(output)};
    if (panels_ != nullptr) {
      operands.panels = reinterpret_cast<const T*>(panels_->Use());
      if (operands.panels == nullptr) {
        operands.right = panels_->Unpacked();
      }
    }
    const auto run_rest = [&](Block block) { epilogue_.RunRest(inputs, output, block); };
    if constexpr (std::is_same_v<T, float>) {
      operands.post_ops = epilogue_.PostOpsAt(inputs);
    }
    if (epilogue_.has_rest()) {
      operands.done = std::ref(run_rest);
    }
    RunGemm(gemm_, operands, kernel);
  }

 private:
  Gemm gemm_;
  std::optional<Taps> window_;
  Epilogue epilogue_;
  std::shared_ptr<PackedWeight> panels_;
};

Task MakeGemm(const schedule::Step& step, const Gemm& gemm, std::optional<Taps> window,
              Constant* weight) {
  if (step.output.dtype == DType::kFloat64) {
    return GemmTask<double>(step, gemm, window, weight);
  }
  return GemmTask<float>(step, gemm, window, weight);
}

}  // namespace

Task MakeMatMul(const schedule::Step& step, Constant* weight) {
  return MakeGemm(step, MatMulOf(step), std::nullopt, weight);
}

Task MakeConv(const schedule::Step& step, const prim::Conv& kernel, Constant* weight) {
  const auto window =
      IsPointwise(step, kernel.window) ? std::nullopt : std::optional(Taps(step, kernel.window));
  if (weight != nullptr && SuitsWinograd(step, kernel)) {
    return MakeWinogradConv(step, kernel.window, *weight,
                            MakeGemm(step, ConvOf(step, kernel), window, nullptr));
  }
  return MakeGemm(step, ConvOf(step, kernel), window, weight);
}

}  // namespace gconv::cpu
