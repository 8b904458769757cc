#pragma once

#include <memory>

#include "backends/cuda/driver/device.h"
#include "backends/cuda/driver/memory.h"
#include "gconv/dtype.h"

struct cublasContext;

namespace gconv::cuda {

// cuBLAS, on a device's stream. Sums are kept in f32 or f64.
class Blas {
 public:
  // Whether the dtype is a float, the sizes fit cuBLAS's 32 bits, each input is row-major or
  // column-major, and the output is row-major. Addresses do not matter.
  static bool Supports(DType dtype, const MatMulArguments& matmul);

  // Loads the library ahead of need. A failure is left for the first matmul to report.
  static void Preload();

  Blas(const Device& device, schedule::MemoryPool& pool);

  // Queues a matmul that it supports. With `tf32`, f32 operands may be rounded to TF32.
  void Multiply(DType dtype, const MatMulArguments& matmul, bool tf32) const;

 private:
  schedule::Memory workspace_;
  std::shared_ptr<cublasContext> handle_;
};

}  // namespace gconv::cuda
