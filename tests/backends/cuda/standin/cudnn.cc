// libcudnn.so.9: the real cuDNN checks every descriptor and makes every plan, for a GPU that
// h100.json describes in place of a handle. Handles and execution, which need a GPU, are modelled
// from NVIDIA's documentation, on a record of the attributes that were set.

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include <cudnn_graph.h>

#include "base/embedded.h"
#include "standin/capture.h"
#include "standin/context.h"
#include "standin/cudnn_graphs.h"
#include "standin/real.h"
#include "standin/setting.h"
#include "standin/violation.h"

// NOLINTNEXTLINE(readability-identifier-naming)
struct cudnnContext {
  cudaStream_t stream = nullptr;
};

namespace gconv::standin {

std::span<const EmbeddedFile> DeviceFiles();

namespace {

using Handle = cudnnBackendDescriptor_t;

template <typename Function>
Function* Real(Function* /*ours*/, const char* name) {
  static const SharedLibrary library = LoadReal("CUDA_STANDIN_CUDNN", STANDIN_REAL_CUDNN);
  Function* real = nullptr;
  library.Bind(name, real);
  return real;
}
#define STANDIN_REAL(function) gconv::standin::Real(function, #function)

// The driver's lock is not held while the real cuDNN runs, since that may call the driver.
std::mutex records_mutex;
auto& records = *new std::map<Handle, std::shared_ptr<Record>>;

std::shared_ptr<Record> RecordOf(Handle descriptor) {
  const std::scoped_lock lock(records_mutex);
  return records.at(descriptor);
}

size_t WidthOf(cudnnBackendAttributeType_t type) {
  const bool wide =
      type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE || type == CUDNN_TYPE_VOID_PTR;
  return wide ? 8 : type == CUDNN_TYPE_BOOLEAN ? 1 : 4;
}

void SetDevice(Handle descriptor, Record::Name name) {
  static Handle device = [] {
    Handle made = nullptr;
    const std::string_view text = DeviceFiles()[0].text;
    STANDIN_REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &made);
    const auto set = STANDIN_REAL(cudnnBackendSetAttribute);
    set(made, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, std::ssize(text),
        text.data());
    STANDIN_REAL(cudnnBackendFinalize)(made);
    return made;
  }();
  const auto set = STANDIN_REAL(cudnnBackendSetAttribute);
  set(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, static_cast<void*>(&device));
}

std::vector<cudnnBackendNumericalNote_t> NotesOf(Handle configuration) {
  const auto get = STANDIN_REAL(cudnnBackendGetAttribute);
  Handle engine = nullptr;
  STANDIN_REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine);
  int64_t count = 0;
  get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count,
      static_cast<void*>(&engine));
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, std::ssize(notes),
      &count, notes.data());
  notes.resize(count);
  STANDIN_REAL(cudnnBackendDestroyDescriptor)(engine);
  return notes;
}

cudnnStatus_t EnterDnn(const char* function, const std::function<void(Context&)>& body) {
  switch (Enter(function, [&] { body(Context::Current()); })) {
    case CUDA_SUCCESS:
      return CUDNN_STATUS_SUCCESS;
    case CUDA_ERROR_INVALID_VALUE:
      return CUDNN_STATUS_BAD_PARAM;
    case CUDA_ERROR_NOT_SUPPORTED:
      return CUDNN_STATUS_NOT_SUPPORTED;
    default:
      return CUDNN_STATUS_EXECUTION_FAILED;
  }
}

std::span<std::byte> WorkspaceOf(const Record& pack, size_t size, const Memory& memory) {
  if (size == 0) {
    return {};
  }
  const auto address = pack.One<Address>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  Require(address % 128 == 0, CUDA_ERROR_INVALID_VALUE, "the workspace is misaligned");
  return {memory.Resolve(address, size), size};
}

}  // namespace
}  // namespace gconv::standin

namespace standin = gconv::standin;
using standin::Context;
using standin::EnterDnn;
using standin::Handle;
using standin::RecordOf;
using standin::Require;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

size_t cudnnGetVersion() {
  return STANDIN_REAL(cudnnGetVersion)();
}

size_t cudnnGetCudartVersion() {
  return STANDIN_REAL(cudnnGetCudartVersion)();
}

const char* cudnnGetErrorString(cudnnStatus_t status) {
  return STANDIN_REAL(cudnnGetErrorString)(status);
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  if (standin::Setting("CUDA_STANDIN_HAS_CUDNN", 1) == 0) {
    return CUDNN_STATUS_NOT_INITIALIZED;
  }
  return EnterDnn(__func__, [&](Context& context) {
    standin::RequireThreadNotCapturing();
    ++context.counters().handles;
    *handle = new cudnnContext;
  });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return EnterDnn(__func__, [&](Context&) { handle->stream = stream; });
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, Handle* descriptor) {
  const cudnnStatus_t status = STANDIN_REAL(cudnnBackendCreateDescriptor)(type, descriptor);
  if (status == CUDNN_STATUS_SUCCESS) {
    const std::scoped_lock lock(standin::records_mutex);
    standin::records[*descriptor] = std::make_shared<standin::Record>(standin::Record{type});
  }
  return status;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(Handle descriptor) {
  const std::scoped_lock lock(standin::records_mutex);
  standin::records.erase(descriptor);
  return STANDIN_REAL(cudnnBackendDestroyDescriptor)(descriptor);
}

cudnnStatus_t cudnnBackendSetAttribute(Handle descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* elements) {
  const auto record = RecordOf(descriptor);
  if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE || name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE) {
    record->has_handle = type == CUDNN_TYPE_HANDLE && count == 1;
    return record->has_handle ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
  }
  const cudnnStatus_t status =
      STANDIN_REAL(cudnnBackendSetAttribute)(descriptor, name, type, count, elements);
  if (status != CUDNN_STATUS_SUCCESS) {
    return status;
  }
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    record->parts[name].resize(count);
    std::ranges::transform(std::span(static_cast<const Handle*>(elements), count),
                           record->parts[name].begin(), RecordOf);
    return status;
  }
  const auto* bytes = static_cast<const std::byte*>(elements);
  record->values[name].assign(bytes, bytes + count * standin::WidthOf(type));
  return status;
}

cudnnStatus_t cudnnBackendFinalize(Handle descriptor) {
  const auto record = RecordOf(descriptor);
  const bool is_plan = record->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
  if ((is_plan || record->type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) && !record->has_handle) {
    return CUDNN_STATUS_BAD_PARAM;
  }
  if (is_plan) {
    const cudnnStatus_t status = EnterDnn(__func__, [](Context& context) {
      standin::RequireThreadNotCapturing();
      ++context.counters().cudnn_plans;
    });
    if (status != CUDNN_STATUS_SUCCESS || standin::Setting("CUDA_STANDIN_CUDNN_PLANS", 1) == 0) {
      return CUDNN_STATUS_NOT_SUPPORTED;
    }
    standin::SetDevice(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  } else if (record->type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
    standin::SetDevice(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
  }
  const cudnnStatus_t status = STANDIN_REAL(cudnnBackendFinalize)(descriptor);
  record->finalized = status == CUDNN_STATUS_SUCCESS;
  return status;
}

cudnnStatus_t cudnnBackendGetAttribute(Handle descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t most,
                                       int64_t* count, void* elements) {
  const cudnnStatus_t status =
      STANDIN_REAL(cudnnBackendGetAttribute)(descriptor, name, type, most, count, elements);
  if (status == CUDNN_STATUS_SUCCESS && name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    for (Handle result : std::span(static_cast<Handle*>(elements), std::min(most, *count))) {
      RecordOf(result)->parts = RecordOf(descriptor)->parts;
      RecordOf(result)->notes = standin::NotesOf(result);
    }
  }
  return status;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, Handle plan, Handle pack) {
  int64_t size = 0;
  int64_t count = 0;
  cudnnBackendGetAttribute(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1,
                           &count, &size);
  return EnterDnn(__func__, [&](Context& context) {
    const auto planned = RecordOf(plan);
    const auto addresses = RecordOf(pack);
    Require(planned->finalized && addresses->finalized, CUDA_ERROR_INVALID_VALUE,
            "the plan or the variant pack is not finalized");
    const auto work =
        WorkOfGraph(planned->Part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG), *addresses);
    Require(
        context.counters().cudnn_executions++ >= standin::Setting("CUDA_STANDIN_CUDNN_FAILURES", 0),
        CUDA_ERROR_LAUNCH_FAILED, "this execution was told to fail");
    const std::span<std::byte> workspace = standin::WorkspaceOf(*addresses, size, context.memory());
    context.EnqueueCall(handle->stream, [=, &context, needed = std::weak_ptr(planned)] {
      Require(!needed.expired(), CUDA_ERROR_LAUNCH_FAILED, "a plan was destroyed before it ran");
      std::ranges::fill(workspace, std::byte{0xff});
      work();
      ++context.counters().cudnn_calls;
    });
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
