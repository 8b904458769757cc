#include "backends/cuda/driver/dnn.h"

#include <algorithm>
#include <numeric>

#include "backends/cuda/driver/memory.h"
#include "base/dtype.h"
#include "base/error.h"
#include "base/profiler.h"

namespace gconv::cuda {
namespace {

constexpr int64_t kMaxDnnWorkspace = int64_t{256} << 20;
// The most that any engine asks of a tensor's address.
constexpr int64_t kFullAlignment = 16;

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

bool IsAcceptable(const Descriptor& engine, const DnnRequest& request) {
  // With room for the notes of later releases, which then count against an engine.
  constexpr int64_t kMaxNotes = 64;
  const auto numerical =
      engine.Get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, kMaxNotes);
  const auto behaviour =
      engine.Get<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, kMaxNotes);
  const auto harmless = [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && request.allows_tensor_cores);
  };
  return std::ranges::all_of(numerical, harmless) &&
         (request.allows_compiling ||
          std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0);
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

std::vector<Descriptor> Candidates(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  const Descriptor heuristic = Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                   .Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                                   .Set(CUDNN_ATTR_ENGINEHEUR_MODE, mode)
                                   .Finalize();
  return heuristic.GetParts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                            heuristic.CountParts(CUDNN_ATTR_ENGINEHEUR_RESULTS));
}

}  // namespace

Descriptor DnnTensor::Describe() const {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, DataTypeOf(dtype))
      .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
      .Set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, std::gcd(offset * ByteWidth(dtype), kFullAlignment))
      .Set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, is_virtual)
      .Set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, is_on_host)
      .Finalize();
}

Installation Dnn::Find() {
  const auto major = static_cast<int>(Cudnn().get_cuda_version.Unchecked() / 1000);
  if (std::ranges::count(UsableVersions(), major) == 0) {
    Fail(ErrorCode::kDevice, "{} is for CUDA {}. Install nvidia-cudnn-cu{} in its place.",
         Cudnn().library.path(), major, UsableVersions().front());
  }
  // cuDNN opens this by its bare name, and ends the process if the loader cannot find it.
  LoadToolkitLibrary({Format("libcublasLt.so.{}", major)});
  const size_t version = Cudnn().get_version.Unchecked();
  return {Format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100),
          Cudnn().library.path()};
}

Dnn::Dnn() {
  const ProfileSpan span("cuda", "start cuDNN");
  Find();
  Cudnn().create(&handle_);
}

std::shared_ptr<const DnnPlan> Dnn::PlanFor(const DnnRequest& request, int64_t rank) {
  const std::scoped_lock lock(mutex_);
  const bool is_first = plans_.empty();
  std::erase_if(plans_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<const DnnPlan>& known = plans_[{request.key, rank}];
  std::shared_ptr<const DnnPlan> plan = known.lock();
  if (plan == nullptr) {
    const ProfileSpan span("compile", "cuDNN plan");
    known = plan = UnlessRefused([&] { return Search(request, rank); });
  }
  if (is_first) {
    AbandonDescriptorsAtExit();
  }
  return plan;
}

void Dnn::Enqueue(const DnnPlan& plan, const std::map<int64_t, Address>& addresses,
                  Address workspace, CUstream stream) {
  std::vector<int64_t> ids;
  std::vector<void*> pointers;
  for (const auto& [id, address] : addresses) {
    ids.push_back(id);
    pointers.push_back(Pointer(address));
  }
  const Descriptor pack = Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
                              .Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
                              .Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, pointers)
                              .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, Pointer(workspace))
                              .Finalize();
  const std::scoped_lock lock(mutex_);
  // The handle outlives every session's stream, and planning must not meet one that is gone.
  const auto release = [](cudnnHandle_t handle) { Cudnn().set_stream.Unchecked(handle, nullptr); };
  const std::unique_ptr<cudnnContext, decltype(release)> borrowed(handle_);
  Cudnn().set_stream(handle_, stream);
  Cudnn().execute(handle_, plan.descriptor.get(), pack.get());
}

std::shared_ptr<const DnnPlan> Dnn::Search(const DnnRequest& request, int64_t rank) const {
  const Descriptor graph = Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                               .Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle_)
                               .Set(CUDNN_ATTR_OPERATIONGRAPH_OPS, request.describe())
                               .Finalize();
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& candidate : UnlessRefused([&] { return Candidates(graph, mode); })) {
      auto plan = UnlessRefused([&] { return TryPlan(candidate, request); });
      if (plan != nullptr && rank-- == 0) {
        return plan;
      }
    }
    if (!request.allows_fallback) {
      break;
    }
  }
  return nullptr;
}

std::shared_ptr<const DnnPlan> Dnn::TryPlan(const Descriptor& candidate,
                                            const DnnRequest& request) const {
  const Descriptor engine =
      candidate.GetParts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  if (!IsAcceptable(engine, request)) {
    return nullptr;
  }
  const Descriptor plan = Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                              .Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle_)
                              .Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, candidate)
                              .Finalize();
  const int64_t size = plan.Get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 1).at(0);
  const int64_t index = engine.Get<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, 1).at(0);
  return size <= kMaxDnnWorkspace
             ? std::make_shared<DnnPlan>(DnnPlan{plan, index, static_cast<size_t>(size)})
             : nullptr;
}

Dnn* DnnOf(const Device& device) {
  return UnlessRefused([&] { return &device.Shared<Dnn>(); });
}

}  // namespace gconv::cuda
