// Matrix products and convolutions, as steps.

#include <utility>

#include "backends/cpu/epilogue.h"
#include "backends/cpu/product.h"
#include "backends/cpu/task.h"
#include "base/dtype.h"
#include "base/format.h"
#include "schedule/instructions.h"

namespace gconv::cpu {
namespace {

Product MatMulOf(const schedule::Step& step) {
  const Shape& left = step.inputs[0].strides;
  const Shape& right = step.inputs[1].strides;
  return {.batch = step.output.shape[0],
          .rows = step.output.shape[1],
          .columns = step.output.shape[2],
          .depth = step.inputs[0].shape[2],
          .left_batch_step = left[0],
          .left_piece_step = left[1],
          .left_step = left[2],
          .right_batch_step = right[0],
          .right_row_step = right[1],
          .right_column_step = right[2],
          .result_batch_step = step.output.strides[0],
          .result_row_step = step.output.strides[1]};
}

// Each group is one matrix of a batch, unless each is a single channel.
Product ConvOf(const schedule::Step& step, const prim::Conv& kernel) {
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
          .left_piece_step = channels,
          .right_batch_step = features / batch * weight.strides[0],
          .right_row_step = 1,
          .right_column_step = weight.strides[0],
          .result_batch_step = features / batch,
          .result_row_step = features};
}

// Equal for products that make the same panels of a constant.
std::string PanelsKey(const schedule::View& weight, const Product& product) {
  return Format("panels {} {} {} {} {} {} {} {} {}", DTypeName(weight.dtype), weight.offset,
                product.batch, product.columns, product.taps, product.depth,
                product.right_batch_step, product.right_row_step, product.right_column_step);
}

template <typename T>
class ProductTask {
 public:
  ProductTask(const schedule::Step& step, const Product& product, std::optional<Taps> window,
              Constant* weight)
      : product_(product), window_(window), epilogue_(step) {
    if (weight != nullptr) {
      const auto fill = [product](const std::byte* original, std::byte* copy) {
        MakePanels(product, original, TileKernels<T>()[0], reinterpret_cast<T*>(copy));
      };
      panels_ = weight->Rearranged(PanelsKey(step.inputs[1], product), step.inputs[1],
                                   {PanelBytes(product, TileKernels<T>()[0]), fill});
    }
  }

  void operator()(Addresses inputs, std::byte* output) {
    const TileKernel<T>& kernel = TileKernels<T>()[0];
    product_.window = window_ ? &*window_ : nullptr;
    Operands<T> operands = {.left = reinterpret_cast<const T*>(inputs[0]),
                            .right = inputs[1],
                            .result = reinterpret_cast<T*>(output)};
    if (panels_ != nullptr) {
      operands.panels = reinterpret_cast<const T*>(panels_->Use());
      if (operands.panels == nullptr) {
        operands.right = panels_->Original();
      }
    }
    const auto run_rest = [&](Block block) { epilogue_.RunRest(inputs, output, block); };
    if constexpr (std::is_same_v<T, float>) {
      operands.finish = epilogue_.FinishAt(inputs);
    }
    if (epilogue_.has_rest()) {
      operands.done = std::ref(run_rest);
    }
    Multiply(product_, operands, kernel);
  }

 private:
  Product product_;
  std::optional<Taps> window_;
  Epilogue epilogue_;
  std::shared_ptr<Rearrangement> panels_;
};

Task MakeProduct(const schedule::Step& step, const Product& product, std::optional<Taps> window,
                 Constant* weight) {
  if (step.output.dtype == DType::kFloat64) {
    return ProductTask<double>(step, product, window, weight);
  }
  return ProductTask<float>(step, product, window, weight);
}

}  // namespace

Task MakeMatMul(const schedule::Step& step, Constant* weight) {
  return MakeProduct(step, MatMulOf(step), std::nullopt, weight);
}

Task MakeConv(const schedule::Step& step, const prim::Conv& kernel, Constant* weight) {
  const auto window =
      IsPointwise(step, kernel.window) ? std::nullopt : std::optional(Taps(step, kernel.window));
  if (weight != nullptr && SuitsWinograd(step, kernel)) {
    return MakeWinogradConv(step, kernel.window, *weight,
                            MakeProduct(step, ConvOf(step, kernel), window, nullptr));
  }
  return MakeProduct(step, ConvOf(step, kernel), window, weight);
}

}  // namespace gconv::cpu
