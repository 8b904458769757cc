#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include <cudnn_graph.h>

#include "backends/cuda/driver/libraries.h"

// cuDNN's graph API, in which everything is a descriptor with attributes. Failures throw kDevice.

namespace gconv::cuda {

template <>
[[noreturn]] void ThrowFailure(const char* function, cudnnStatus_t status);

struct CudnnApi {
  SharedLibrary library = LoadToolkitLibrary({"libcudnn.so.9"});

  GCONV_CUDA_FUNCTION(get_error_string, cudnnGetErrorString);
  GCONV_CUDA_FUNCTION(get_version, cudnnGetVersion);
  GCONV_CUDA_FUNCTION(get_cuda_version, cudnnGetCudartVersion);
  GCONV_CUDA_FUNCTION(create, cudnnCreate);
  GCONV_CUDA_FUNCTION(set_stream, cudnnSetStream);
  GCONV_CUDA_FUNCTION(create_descriptor, cudnnBackendCreateDescriptor);
  GCONV_CUDA_FUNCTION(destroy_descriptor, cudnnBackendDestroyDescriptor);
  GCONV_CUDA_FUNCTION(set_attribute, cudnnBackendSetAttribute);
  GCONV_CUDA_FUNCTION(get_attribute, cudnnBackendGetAttribute);
  GCONV_CUDA_FUNCTION(finalize, cudnnBackendFinalize);
  GCONV_CUDA_FUNCTION(execute, cudnnBackendExecute);
};

// Loads cuDNN on first use.
const CudnnApi& Cudnn();

// From the start of the process's exit, descriptors are left undestroyed. Call this once cuDNN has
// loaded a part of itself, since exit handlers run in the reverse order of their registration.
void AbandonDescriptorsAtExit();

// What cuDNN calls the type of an attribute's elements.
template <typename T>
constexpr std::nullptr_t kAttributeType = nullptr;
// clang-format off
template <> inline constexpr auto kAttributeType<int64_t> = CUDNN_TYPE_INT64;
template <> inline constexpr auto kAttributeType<bool> = CUDNN_TYPE_BOOLEAN;
template <> inline constexpr auto kAttributeType<float> = CUDNN_TYPE_FLOAT;
template <> inline constexpr auto kAttributeType<double> = CUDNN_TYPE_DOUBLE;
template <> inline constexpr auto kAttributeType<void*> = CUDNN_TYPE_VOID_PTR;
template <> inline constexpr auto kAttributeType<cudnnHandle_t> = CUDNN_TYPE_HANDLE;
template <> inline constexpr auto kAttributeType<cudnnDataType_t> = CUDNN_TYPE_DATA_TYPE;
template <> inline constexpr auto kAttributeType<cudnnConvolutionMode_t> = CUDNN_TYPE_CONVOLUTION_MODE;
template <> inline constexpr auto kAttributeType<cudnnPointwiseMode_t> = CUDNN_TYPE_POINTWISE_MODE;
template <> inline constexpr auto kAttributeType<cudnnNanPropagation_t> = CUDNN_TYPE_NAN_PROPOGATION;
template <> inline constexpr auto kAttributeType<cudnnBackendHeurMode_t> = CUDNN_TYPE_HEUR_MODE;
template <> inline constexpr auto kAttributeType<cudnnBackendNumericalNote_t> = CUDNN_TYPE_NUMERICAL_NOTE;
template <> inline constexpr auto kAttributeType<cudnnBackendBehaviorNote_t> = CUDNN_TYPE_BEHAVIOR_NOTE;
// clang-format on

// A shared reference to a descriptor, which keeps alive every descriptor that it was made from.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t get() const { return state_->handle; }

  template <typename T>
  Descriptor& Set(Name name, const std::vector<T>& values) {
    Cudnn().set_attribute(get(), name, kAttributeType<T>, std::ssize(values),
                          static_cast<const void*>(values.data()));
    return *this;
  }
  template <typename T>
  Descriptor& Set(Name name, T value) {
    Cudnn().set_attribute(get(), name, kAttributeType<T>, 1, static_cast<const void*>(&value));
    return *this;
  }
  Descriptor& Set(Name name, const std::vector<Descriptor>& parts);
  Descriptor& Set(Name name, const Descriptor& part) { return Set(name, std::vector{part}); }

  // Ends the setting of attributes, and allows their reading.
  Descriptor& Finalize();

  template <typename T>
  std::vector<T> Get(Name name, int64_t most) const {
    std::vector<T> values(most);
    int64_t count = 0;
    Cudnn().get_attribute(get(), name, kAttributeType<T>, most, &count, values.data());
    values.resize(count);
    return values;
  }

  // An attribute whose elements are descriptors. Count gives a limit that leaves none out.
  std::vector<Descriptor> GetParts(Name name, cudnnBackendDescriptorType_t type,
                                   int64_t most) const;
  int64_t CountParts(Name name) const;

 private:
  struct State {
    ~State();

    cudnnBackendDescriptor_t handle = nullptr;
    std::vector<std::shared_ptr<State>> needs;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace gconv::cuda
