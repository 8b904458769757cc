// A convolution and its epilogue, as one of cuDNN's operation graphs.

#include <algorithm>
#include <limits>
#include <map>
#include <utility>
#include <vector>

#include "backends/cuda/convolution.h"
#include "backends/cuda/driver/dnn.h"
#include "backends/cuda/epilogue.h"
#include "schedule/view.h"

namespace gconv::cuda {
namespace {

// An input's id is its position in the step.
constexpr int64_t kResultId = 100;

// The engines that need no compiling take the operations in just this order.
class ConvolutionGraph {
 public:
  ConvolutionGraph(const schedule::Step& step, const EpiloguePattern& pattern)
      : step_(step), pattern_(pattern), window_(std::get<prim::Conv>(step.kernel).window) {}

  std::string Key(bool allows_tensor_cores) const {
    std::string key =
        Format("convolution {} {} {} {} {}", DTypeName(step_.output.dtype), allows_tensor_cores,
               pattern_.residual.value_or(0), pattern_.bias.value_or(0), HasRelu());
    for (const schedule::View* view : {step_.inputs.data(), &step_.inputs[1], &step_.output}) {
      key += Format(" {}+{}", ToString(view->shape), view->offset % kWidestAccess);
    }
    return key + ToString(window_.strides) + ToString(window_.dilations) +
           ToString(window_.pads_before) + ToString(window_.pads_after);
  }

  std::vector<Descriptor> Operations() {
    remaining_ = (pattern_.residual ? 1 : 0) + (pattern_.bias ? 1 : 0) + (HasRelu() ? 1 : 0);
    std::vector<Descriptor> operations = {
        step_.output.dtype == DType::kFloat64 ? Convolution<double>() : Convolution<float>()};
    if (pattern_.residual) {
      operations.push_back(Sum(*pattern_.residual, step_.output.shape));
    }
    if (pattern_.bias) {
      Shape shape(step_.output.shape.size(), 1);
      shape[1] = step_.output.shape[1];
      operations.push_back(Sum(*pattern_.bias, shape));
    }
    if (HasRelu()) {
      operations.push_back(Pointwise(CUDNN_POINTWISE_RELU_FWD).Finalize());
    }
    return operations;
  }

 private:
  bool HasRelu() const { return pattern_.activation == Activation::kRelu; }

  // cuDNN takes two or three spatial axes. One gains another before it, of size 1.
  Shape Widened(Shape values, ptrdiff_t position, int64_t value) const {
    values.insert(values.begin() + position, window_.sizes.size() == 1 ? 1 : 0, value);
    return values;
  }

  DnnTensor ChannelsLast(int64_t id, const Shape& shape, int64_t offset) const {
    const Shape widened = Widened(shape, 2, 1);
    return {id, step_.output.dtype, widened,
            schedule::DenseStrides(widened, schedule::ChannelsLast(widened.size())), offset};
  }

  Descriptor Input(size_t i, const Shape& shape) const {
    return ChannelsLast(static_cast<int64_t>(i), shape, step_.inputs[i].offset).Describe();
  }

  // Only the last result is stored, and those before it are in f32.
  Descriptor NextResult() {
    DnnTensor tensor =
        ChannelsLast(kResultId + remaining_, step_.output.shape, step_.output.offset);
    tensor.is_virtual = remaining_-- > 0;
    tensor.dtype = tensor.is_virtual ? DType::kFloat32 : tensor.dtype;
    return result_.emplace(tensor.Describe());
  }

  // A weight with fewer channels than the input makes groups.
  template <typename Total>
  Descriptor Convolution() {
    const Shape strides = Widened(window_.strides, 0, 1);
    const Descriptor window =
        Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
            .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE,
                 std::is_same_v<Total, double> ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT)
            .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
            .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, std::ssize(strides))
            .Set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, strides)
            .Set(CUDNN_ATTR_CONVOLUTION_DILATIONS, Widened(window_.dilations, 0, 1))
            .Set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, Widened(window_.pads_before, 0, 0))
            .Set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, Widened(window_.pads_after, 0, 0))
            .Finalize();
    return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
        .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window)
        .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, Input(0, step_.inputs[0].shape))
        .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, Input(1, step_.inputs[1].shape))
        .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, NextResult())
        .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, Total{1})
        .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, Total{0})
        .Finalize();
  }

  // An operation on the latest result, which is not yet finalised.
  Descriptor Pointwise(cudnnPointwiseMode_t mode) {
    const Descriptor function = Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                                    .Set(CUDNN_ATTR_POINTWISE_MODE, mode)
                                    .Set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_DATA_FLOAT)
                                    .Set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_PROPAGATE_NAN)
                                    .Finalize();
    const Descriptor operand = result_.value();
    return Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .Set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function)
        .Set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, operand)
        .Set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, NextResult());
  }

  Descriptor Sum(size_t input, const Shape& shape) {
    return Pointwise(CUDNN_POINTWISE_ADD)
        .Set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, Input(input, shape))
        .Finalize();
  }

  const schedule::Step& step_;
  EpiloguePattern pattern_;
  prim::SlidingWindow window_;
  int remaining_ = 0;  // The operations after the one that is being described.
  std::optional<Descriptor> result_;
};

}  // namespace

std::optional<Command> ConvolveWithCudnn(const schedule::Step& step, int64_t rank,
                                         Resources& resources) {
  // Some engines index with 32 bits.
  const auto fits = [](const schedule::View& view) {
    return ElementCount(view.shape) <= std::numeric_limits<int32_t>::max();
  };
  const Device& device = *resources.device;
  Dnn* dnn = std::ranges::all_of(step.inputs, fits) && fits(step.output) ? DnnOf(device) : nullptr;
  if (dnn == nullptr) {
    return std::nullopt;
  }
  const EpiloguePattern pattern = MatchEpilogue(step).value();
  ConvolutionGraph graph(step, pattern);
  // Tensor cores round f32 to TF32, and take the other dtypes as they are.
  const bool allows_tensor_cores =
      resources.options.tf32_convolutions || step.output.dtype != DType::kFloat32;
  const auto plan = dnn->PlanFor({.key = graph.Key(allows_tensor_cores),
                                  .describe = [&] { return graph.Operations(); },
                                  .allows_tensor_cores = allows_tensor_cores,
                                  .allows_fallback = step.epilogue.empty()},
                                 rank);
  if (plan == nullptr) {
    return std::nullopt;
  }
  const auto enqueue = [=, &device](const Operands& operands) {
    std::map<int64_t, Address> addresses = {{kResultId, operands.output}};
    for (const size_t i :
         {size_t{0}, size_t{1}, pattern.residual.value_or(0), pattern.bias.value_or(0)}) {
      addresses[static_cast<int64_t>(i)] = operands.inputs[i];
    }
    dnn->Enqueue(*plan, addresses, operands.workspace, device.stream());
  };
  return CheckedForNan(
      {.enqueue = enqueue, .workspace_size = plan->workspace_size, .calls_library = true}, step,
      pattern, Format("cuDNN {} {}", plan->engine, graph.Key(allows_tensor_cores)), resources);
}

}  // namespace gconv::cuda
