#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "backends/cuda/driver/device.h"
#include "backends/cuda/driver/dnn_api.h"
#include "base/shape.h"
#include "gconv/dtype.h"

namespace gconv::cuda {

// One tensor of an operation graph. Its id is its position among the addresses of an execution.
struct DnnTensor {
  int64_t id;
  DType dtype;
  Shape shape;
  Shape strides;
  int64_t offset = 0;       // In elements, from an aligned address.
  bool is_virtual = false;  // Whether it only passes between operations.
  bool is_on_host = false;

  Descriptor Describe() const;
};

struct DnnRequest {
  std::string key;                                    // Equal for requests that can share a plan.
  std::function<std::vector<Descriptor>()> describe;  // The operations.
  bool allows_tensor_cores = true;
  bool allows_compiling = false;
  bool allows_fallback = true;  // To the engines that take any problem, and are slow.
};

struct DnnPlan {
  Descriptor descriptor;
  int64_t engine;
  size_t workspace_size;
};

// cuDNN, on one GPU, and the plans that any command holds. Any thread may call it.
class Dnn {
 public:
  // Throws kDevice if cuDNN is missing, or is for a later CUDA than the driver's.
  static Installation Find();

  Dnn();

  // Returns the plan of this rank among those of the engines that multiply at full precision and
  // sum directly in a fixed order, in cuDNN's order of speed. It is null if there are too few.
  std::shared_ptr<const DnnPlan> PlanFor(const DnnRequest& request, int64_t rank);

  // Takes the address of each tensor that is not virtual, by its id.
  void Enqueue(const DnnPlan& plan, const std::map<int64_t, Address>& addresses, Address workspace,
               CUstream stream);

 private:
  std::shared_ptr<const DnnPlan> Search(const DnnRequest& request, int64_t rank) const;
  std::shared_ptr<const DnnPlan> TryPlan(const Descriptor& candidate,
                                         const DnnRequest& request) const;

  std::mutex mutex_;
  cudnnHandle_t handle_ = nullptr;
  std::map<std::pair<std::string, int64_t>, std::weak_ptr<const DnnPlan>> plans_;
};

// Returns the GPU's, or null if cuDNN is missing or will not start.
Dnn* DnnOf(const Device& device);

}  // namespace gconv::cuda
