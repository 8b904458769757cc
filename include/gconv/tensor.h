#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "gconv/dtype.h"

struct DLManagedTensorVersioned;  // Of <dlpack/dlpack.h>.

namespace gconv {

// An immutable, dense, row-major tensor, on the host or a GPU. Copies share their bytes, and any
// thread may use one.
class Tensor {
 public:
  // Copies `bytes`. Throws kInvalidInput unless they are exactly the tensor's elements.
  Tensor(DType dtype, std::vector<std::int64_t> shape, std::span<const std::byte> bytes);

  // Takes over `managed`, even if it throws, and shares its elements. A strided tensor is copied on
  // the CPU, and refused on a GPU. There, gconv reads it only after the work that is queued on
  // `stream`: a cudaStream_t that outlives the tensor, or null for the legacy default stream.
  static Tensor FromDLPack(DLManagedTensorVersioned* managed, void* stream = nullptr);

  // Shares the elements, read-only, until the caller calls the result's deleter. On a GPU they are
  // ready for work on `stream`, and the deleter waits for that stream, so it must still exist.
  DLManagedTensorVersioned* ToDLPack(void* stream = nullptr) const;

  DType dtype() const;
  const std::vector<std::int64_t>& shape() const;
  std::string device() const;  // "cpu" or "cuda:N".

  // Valid while any copy of the tensor lives. A result of Session::Run is aligned for its dtype;
  // other tensors may not be. Throws kBadFile if the bytes are in a damaged part of an archive.
  // Those on a GPU are copied to the host on first use.
  std::span<const std::byte> bytes() const;

 private:
  friend struct Internals;
  struct Impl;
  explicit Tensor(std::shared_ptr<const Impl> impl);

  std::shared_ptr<const Impl> impl_;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

using NamedTensors = std::vector<NamedTensor>;

// One line for people: the name, the type and the first few elements.
std::string Describe(const NamedTensor& tensor);

// Returns a sentence for each of `expected` that the tensor of that name in `actual` differs from.
// Floats may differ by 1e-3 of their size (or two units in the last place, if that is more) plus
// 1e-4 (or one unit) of the tensor's largest element that is no outlier. All else must be equal.
std::vector<std::string> Compare(const NamedTensors& actual, const NamedTensors& expected);

// Writes a file if `path` ends in ".safetensors", ".npz" or ".npy", and otherwise a folder of
// output_N.pb files as in ONNX's test data.
void SaveOutputs(const NamedTensors& outputs, const std::filesystem::path& path);

}  // namespace gconv
