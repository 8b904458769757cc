#include "backends/cuda/driver/dnn_api.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "base/error.h"

namespace gconv::cuda {
namespace {

std::atomic<bool> is_exiting = false;

}  // namespace

template <>
void ThrowFailure(const char* function, cudnnStatus_t status) {
  const bool lacks_memory = status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  Fail(ErrorCode::kDevice, "{} failed with cuDNN error {} ({}).{}", function,
       static_cast<int>(status), Cudnn().get_error_string.Unchecked(status),
       lacks_memory ? " The GPU is out of memory: free some, or choose another GPU."
                    : " Set CUDNN_LOGLEVEL_DBG=2 and CUDNN_LOGDEST_DBG=stderr to see why.");
}

const CudnnApi& Cudnn() {
  // Never destroyed, since a backend may be released while the process exits.
  static const CudnnApi* const api = new CudnnApi;
  return *api;
}

void AbandonDescriptorsAtExit() {
  std::atexit([] { is_exiting = true; });
}

Descriptor::State::~State() {
  if (handle != nullptr && !is_exiting) {
    Cudnn().destroy_descriptor.Unchecked(handle);
  }
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  Cudnn().create_descriptor(type, &state_->handle);
}

Descriptor& Descriptor::Set(Name name, const std::vector<Descriptor>& parts) {
  std::vector<cudnnBackendDescriptor_t> handles;
  for (const Descriptor& part : parts) {
    handles.push_back(part.get());
    state_->needs.push_back(part.state_);
  }
  Cudnn().set_attribute(get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(handles),
                        static_cast<const void*>(handles.data()));
  return *this;
}

Descriptor& Descriptor::Finalize() {
  Cudnn().finalize(get());
  return *this;
}

std::vector<Descriptor> Descriptor::GetParts(Name name, cudnnBackendDescriptorType_t type,
                                             int64_t most) const {
  // cuDNN fills descriptors that the caller has made.
  std::vector<Descriptor> parts;
  std::vector<cudnnBackendDescriptor_t> handles;
  for (int64_t i = 0; i < most; ++i) {
    parts.emplace_back(type).state_->needs.push_back(state_);
    handles.push_back(parts.back().get());
  }
  int64_t count = 0;
  if (most > 0) {
    Cudnn().get_attribute(get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, &count,
                          static_cast<void*>(handles.data()));
  }
  parts.erase(parts.begin() + std::min(count, most), parts.end());
  return parts;
}

int64_t Descriptor::CountParts(Name name) const {
  int64_t count = 0;
  Cudnn().get_attribute(get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count, nullptr);
  return count;
}

}  // namespace gconv::cuda
