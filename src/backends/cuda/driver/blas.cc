#include "backends/cuda/driver/blas.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>

#include <cublas_v2.h>

#include "backends/cuda/driver/libraries.h"
#include "base/error.h"
#include "base/profiler.h"

namespace gconv::cuda {
namespace {

// What NVIDIA recommends from Hopper on.
constexpr size_t kWorkspaceSize = size_t{32} << 20;

// The header overloads this one function, so its signature is spelled out, and checked.
using Gemm = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                            const void*, const void*, cudaDataType, int, long long, const void*,
                            cudaDataType, int, long long, const void*, void*, cudaDataType, int,
                            long long, int, cublasComputeType_t, cublasGemmAlgo_t);
static_assert(requires(Gemm* pointer) { pointer = cublasGemmStridedBatchedEx; });

struct CublasApi {
  SharedLibrary library = LoadToolkitLibrary("libcublas.so.13");

  GCONV_CUDA_FUNCTION(get_status_string, cublasGetStatusString);
  GCONV_CUDA_FUNCTION(create, cublasCreate);
  GCONV_CUDA_FUNCTION(destroy, cublasDestroy);
  GCONV_CUDA_FUNCTION(set_stream, cublasSetStream);
  GCONV_CUDA_FUNCTION(set_workspace, cublasSetWorkspace);
  GCONV_CUDA_FUNCTION(set_math_mode, cublasSetMathMode);
  Function<Gemm> gemm{library, "cublasGemmStridedBatchedEx"};
};

const CublasApi& Cublas() {
  // Never destroyed, since a backend may be released while the process exits.
  static const CublasApi* const api = new CublasApi;
  return *api;
}

struct Precision {
  DType dtype;
  cudaDataType data;
  cublasComputeType_t compute;
  // Alpha and beta have the type of the computation, not of the data.
  const void* one;
  const void* zero;
};

template <typename T>
constexpr T kOne = 1;
template <typename T>
constexpr T kZero = 0;

constexpr auto kPrecisions = std::to_array<Precision>({
    {DType::kFloat16, CUDA_R_16F, CUBLAS_COMPUTE_32F, &kOne<float>, &kZero<float>},
    {DType::kBFloat16, CUDA_R_16BF, CUBLAS_COMPUTE_32F, &kOne<float>, &kZero<float>},
    {DType::kFloat32, CUDA_R_32F, CUBLAS_COMPUTE_32F, &kOne<float>, &kZero<float>},
    {DType::kFloat64, CUDA_R_64F, CUBLAS_COMPUTE_64F, &kOne<double>, &kZero<double>},
});

// How cuBLAS, which is column-major, reads the transpose of one of our matrices.
struct Transpose {
  cublasOperation_t operation;
  int leading;
};

bool FitsInt(I64 value) {
  return value <= std::numeric_limits<int>::max();
}

// The leading dimension of `lines` dense lines. The stride of an axis of size 1 means nothing, but
// cuBLAS checks it all the same.
std::optional<int> LeadingDimension(I64 lines, I64 line_stride, I64 width, I64 element_stride) {
  const I64 leading = lines == 1 ? width : line_stride;
  if ((width > 1 && element_stride != 1) || leading < width || !FitsInt(leading)) {
    return std::nullopt;
  }
  return static_cast<int>(leading);
}

std::optional<Transpose> TransposeOf(const Matrices& matrices, I64 rows, I64 columns) {
  const auto& [address, batch_stride, row_stride, column_stride] = matrices;
  if (const auto leading = LeadingDimension(rows, row_stride, columns, column_stride)) {
    return Transpose{CUBLAS_OP_N, *leading};
  }
  if (const auto leading = LeadingDimension(columns, column_stride, rows, row_stride)) {
    return Transpose{CUBLAS_OP_T, *leading};
  }
  return std::nullopt;
}

}  // namespace

template <>
[[noreturn]] void ThrowFailure(const char* function, cublasStatus_t status) {
  const bool lacks_memory =
      status == CUBLAS_STATUS_ALLOC_FAILED || status == CUBLAS_STATUS_NOT_INITIALIZED;
  Fail(ErrorCode::kDevice, "{} failed with cuBLAS error {} ({}).{}", function,
       static_cast<int>(status), Cublas().get_status_string.Unchecked(status),
       lacks_memory ? " The GPU may be out of memory: free some, or choose another GPU." : "");
}

bool Blas::Supports(DType dtype, const MatMulArguments& matmul) {
  const auto& [left, right, output, batch, m, n, k] = matmul;
  const std::optional<Transpose> result = TransposeOf(output, m, n);
  return std::ranges::count(kPrecisions, dtype, &Precision::dtype) > 0 &&
         FitsInt(std::max({batch, m, n, k})) && TransposeOf(left, m, k) &&
         TransposeOf(right, k, n) && result && result->operation == CUBLAS_OP_N;
}

void Blas::Preload() {
  const ProfileSpan span("cuda", "load cuBLAS");
  try {
    Cublas();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
}

Blas::Blas(const Device& device, schedule::MemoryPool& pool)
    : workspace_(pool.TakeFresh(kWorkspaceSize)) {
  const ProfileSpan span("cuda", "start cuBLAS");
  cublasHandle_t handle = nullptr;
  Cublas().create(&handle);
  handle_.reset(handle, [&device](cublasHandle_t owned) {
    const Device::Scope scope(device);
    Cublas().destroy.Unchecked(owned);
  });
  // In this order, because setting the stream discards the workspace.
  Cublas().set_stream(handle, device.stream());
  Cublas().set_workspace(handle, Pointer(AddressOf(workspace_)), kWorkspaceSize);
  // The default mode, which has no TF32, but without its partial sums in 16 bits.
  Cublas().set_math_mode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
}

void Blas::Multiply(DType dtype, const MatMulArguments& matmul, bool tf32) const {
  const auto& [left, right, output, batch, m, n, k] = matmul;
  const Precision& precision = *std::ranges::find(kPrecisions, dtype, &Precision::dtype);
  const cublasComputeType_t compute =
      tf32 && dtype == DType::kFloat32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : precision.compute;
  // The output's transpose is the right's transpose times the left's.
  const Transpose a = *TransposeOf(right, k, n);
  const Transpose b = *TransposeOf(left, m, k);
  const Transpose c = *TransposeOf(output, m, n);
  // clang-format off
  Cublas().gemm(handle_.get(), a.operation, b.operation,
                static_cast<int>(n), static_cast<int>(m), static_cast<int>(k),
                precision.one,
                Pointer(right.address), precision.data, a.leading, right.batch_stride,
                Pointer(left.address), precision.data, b.leading, left.batch_stride,
                precision.zero,
                Pointer(output.address), precision.data, c.leading, output.batch_stride,
                static_cast<int>(batch), compute, CUBLAS_GEMM_DEFAULT);
  // clang-format on
}

}  // namespace gconv::cuda
