#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include <cublasLt.h>

#include "backends/cuda/driver/device.h"
#include "gconv/dtype.h"

namespace gconv::cuda {

// activation(left right + residual + bias), with sums in f32 or f64.
struct Gemm {
  DType dtype;
  MatMulArguments matmul;
  bool tf32 = false;                // Whether f32 operands may be rounded to TF32.
  std::optional<Address> residual;  // Of a matrix that is laid out as the output is.
  std::optional<Address> bias;      // Of a dense vector, with an element for each column.
  cublasLtEpilogue_t activation = CUBLASLT_EPILOGUE_DEFAULT;
};

// cuBLASLt, on one GPU. Its handle has no stream or workspace, so all threads share it.
class Blas {
 public:
  using Algorithm = cublasLtMatmulHeuristicResult_t;

  // Whether the dtype is a float, the sizes fit 32 bits, each input is row-major or column-major,
  // and the output is row-major. Addresses do not matter.
  static bool Supports(DType dtype, const MatMulArguments& matmul);

  // Loads the library ahead of need. A failure is left for the first matmul to report.
  static void Preload();
  static Installation Find();

  Blas();

  // Up to three, and perhaps none, in the order of cuBLASLt's heuristics. Only the alignment of the
  // addresses matters, and those that are multiplied later must be aligned as well.
  std::vector<Algorithm> AlgorithmsFor(const Gemm& gemm) const;

  void Enqueue(const Gemm& gemm, const Algorithm& algorithm, Address workspace,
               CUstream stream) const;

 private:
  cublasLtHandle_t handle_ = nullptr;
};

}  // namespace gconv::cuda
