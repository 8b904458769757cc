#include <algorithm>
#include <limits>
#include <map>
#include <memory>
#include <numeric>
#include <type_traits>

#include "backends/cuda/command.h"
#include "backends/cuda/driver/dnn_api.h"
#include "base/error.h"
#include "base/profiler.h"
#include "schedule/view.h"

namespace gconv::cuda {
namespace {

constexpr int64_t kMaxWorkspaceSize = int64_t{256} << 20;
// The most that any engine asks of a tensor's address.
constexpr int64_t kFullAlignment = 16;

enum TensorId : int64_t { kInput = 1, kWeight, kOutput };

// A dense channels-last tensor.
struct Tensor {
  Shape shape;
  int64_t alignment;  // In bytes.

  auto operator<=>(const Tensor&) const = default;
};

// All that a plan depends on. There are two or three spatial axes.
struct Convolution {
  DType dtype;
  Tensor input;
  Tensor weight;  // Its count of channels, beside the input's, tells cuDNN the number of groups.
  Tensor output;
  Shape strides;
  Shape dilations;
  Shape pads_before;
  Shape pads_after;

  auto operator<=>(const Convolution&) const = default;
};

struct Plan {
  Descriptor descriptor;
  int64_t workspace_size;
};

Convolution ConvolutionOf(const prim::SlidingWindow& window, const schedule::Step& step) {
  // One spatial axis gains another before it, of size 1.
  const auto widened = [&](Shape values, ptrdiff_t position, int64_t value) {
    values.insert(values.begin() + position, window.sizes.size() == 1 ? 1 : 0, value);
    return values;
  };
  const auto tensor = [&](const schedule::View& view) {
    return Tensor{widened(view.shape, 2, 1),
                  std::gcd(view.offset * ByteWidth(view.dtype), kFullAlignment)};
  };
  return {.dtype = step.output.dtype,
          .input = tensor(step.inputs[0]),
          .weight = tensor(step.inputs[1]),
          .output = tensor(step.output),
          .strides = widened(window.strides, 0, 1),
          .dilations = widened(window.dilations, 0, 1),
          .pads_before = widened(window.pads_before, 0, 0),
          .pads_after = widened(window.pads_after, 0, 0)};
}

cudnnDataType_t DataTypeOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
      return CUDNN_DATA_HALF;
    case DType::kBFloat16:
      return CUDNN_DATA_BFLOAT16;
    case DType::kFloat64:
      return CUDNN_DATA_DOUBLE;
    default:
      return CUDNN_DATA_FLOAT;
  }
}

Descriptor Describe(const Tensor& tensor, DType dtype, int64_t id) {
  const Shape strides =
      schedule::DenseStrides(tensor.shape, schedule::ChannelsLast(tensor.shape.size()));
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, DataTypeOf(dtype))
      .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, tensor.shape)
      .Set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, tensor.alignment)
      .Finalize();
}

// The operation, with sums in `Sum`.
template <typename Sum>
Descriptor Describe(const Convolution& conv) {
  const Descriptor window =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE,
               std::is_same_v<Sum, double> ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT)
          .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
          .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, std::ssize(conv.strides))
          .Set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, conv.strides)
          .Set(CUDNN_ATTR_CONVOLUTION_DILATIONS, conv.dilations)
          .Set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, conv.pads_before)
          .Set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, conv.pads_after)
          .Finalize();
  return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
      .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window)
      .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, Describe(conv.input, conv.dtype, kInput))
      .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, Describe(conv.weight, conv.dtype, kWeight))
      .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, Describe(conv.output, conv.dtype, kOutput))
      .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, Sum{1})
      .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, Sum{0})
      .Finalize();
}

// Whether the engine multiplies at full precision, sums directly in a fixed order, and compiles
// nothing.
bool IsAcceptable(const Descriptor& configuration, bool allow_tensor_cores) {
  const Descriptor engine =
      configuration.GetParts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  // With room for the notes of later releases, which then count against an engine.
  constexpr int64_t kMaxNotes = 64;
  const auto numerical =
      engine.Get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, kMaxNotes);
  const auto behaviour =
      engine.Get<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, kMaxNotes);
  const auto harmless = [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && allow_tensor_cores);
  };
  return std::ranges::all_of(numerical, harmless) &&
         std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
}

// Calls `attempt`, and treats any Error as a refusal, since cuDNN has many statuses for refusing.
template <typename Attempt>
auto UnlessRefused(const Attempt& attempt) -> decltype(attempt()) {
  try {
    return attempt();
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

// cuDNN, on a device's stream, and the plans that any command holds.
class Dnn {
 public:
  Dnn(const Device& device, bool tf32) : tf32_(tf32) {
    const ProfileSpan span("cuda", "start cuDNN");
    // cuDNN opens this by its bare name, and ends the process if the loader cannot find it.
    LoadToolkitLibrary(Format("libcublasLt.so.{}", Cudnn().get_cuda_version.Unchecked() / 1000));
    cudnnHandle_t handle = nullptr;
    Cudnn().create(&handle);
    handle_.reset(handle, [&device](cudnnHandle_t owned) {
      const Device::Scope scope(device);
      Cudnn().destroy.Unchecked(owned);
    });
    Cudnn().set_stream(handle, device.stream());
  }

  // Null if cuDNN declines.
  std::shared_ptr<const Plan> PlanFor(const Convolution& conv) {
    std::erase_if(plans_, [](const auto& entry) { return entry.second.expired(); });
    std::shared_ptr<const Plan> plan = plans_[conv].lock();
    if (plan == nullptr) {
      const ProfileSpan span("compile", "cuDNN plan");
      plan = UnlessRefused([&] { return Search(conv); });
      plans_[conv] = plan;
    }
    return plan;
  }

  void Enqueue(const Plan& plan, const Operands& operands) const {
    const std::vector pointers = {Pointer(operands.inputs[0]), Pointer(operands.inputs[1]),
                                  Pointer(operands.output)};
    const Descriptor addresses =
        Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, Shape{kInput, kWeight, kOutput})
            .Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, pointers)
            .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, Pointer(operands.workspace))
            .Finalize();
    Cudnn().execute(handle_.get(), plan.descriptor.get(), addresses.get());
  }

 private:
  // The first acceptable engine that will take the convolution, in cuDNN's order of speed.
  std::shared_ptr<const Plan> Search(const Convolution& conv) const {
    const Descriptor graph =
        Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
            .Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle_.get())
            .Set(CUDNN_ATTR_OPERATIONGRAPH_OPS,
                 conv.dtype == DType::kFloat64 ? Describe<double>(conv) : Describe<float>(conv))
            .Finalize();
    // Tensor cores round f32 to TF32, and take the other dtypes as they are.
    const bool allow_tensor_cores = tf32_ || conv.dtype != DType::kFloat32;
    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      for (const Descriptor& candidate : UnlessRefused([&] { return Candidates(graph, mode); })) {
        if (auto plan = UnlessRefused([&] { return TryPlan(candidate, allow_tensor_cores); })) {
          return plan;
        }
      }
    }
    return nullptr;
  }

  static std::vector<Descriptor> Candidates(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
    const Descriptor heuristic = Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                     .Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                                     .Set(CUDNN_ATTR_ENGINEHEUR_MODE, mode)
                                     .Finalize();
    return heuristic.GetParts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                              heuristic.CountParts(CUDNN_ATTR_ENGINEHEUR_RESULTS));
  }

  std::shared_ptr<const Plan> TryPlan(const Descriptor& candidate, bool allow_tensor_cores) const {
    if (!IsAcceptable(candidate, allow_tensor_cores)) {
      return nullptr;
    }
    const Descriptor plan = Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                                .Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle_.get())
                                .Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, candidate)
                                .Finalize();
    const int64_t size = plan.Get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 1).at(0);
    return size <= kMaxWorkspaceSize ? std::make_shared<Plan>(Plan{plan, size}) : nullptr;
  }

  bool tf32_;
  std::shared_ptr<cudnnContext> handle_;
  std::map<Convolution, std::weak_ptr<const Plan>> plans_;
};

std::optional<Command> PrepareWithCudnn(const prim::Conv& conv, const schedule::Step& step,
                                        Resources& resources) {
  // Some engines index with 32 bits.
  const auto fits = [](const schedule::View& view) {
    return ElementCount(view.shape) <= std::numeric_limits<int32_t>::max();
  };
  if (!std::ranges::all_of(step.inputs, fits) || !fits(step.output)) {
    return std::nullopt;
  }
  if (!resources.dnn) {
    resources.dnn =
        UnlessRefused([&] { return std::make_shared<Dnn>(*resources.device, resources.tf32); });
  }
  Dnn* dnn = resources.dnn->get();
  const auto plan = dnn != nullptr ? dnn->PlanFor(ConvolutionOf(conv.window, step)) : nullptr;
  if (plan == nullptr) {
    return std::nullopt;
  }
  return Command{.enqueue = [=](const Operands& operands) { dnn->Enqueue(*plan, operands); },
                 .workspace_size = static_cast<size_t>(plan->workspace_size)};
}

}  // namespace gconv::cuda
