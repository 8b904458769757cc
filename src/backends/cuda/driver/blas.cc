#include "backends/cuda/driver/blas.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <numeric>

#include "backends/cuda/driver/memory.h"
#include "base/error.h"
#include "base/profiler.h"

namespace gconv::cuda {

template <>
[[noreturn]] void ThrowFailure(const char* function, cublasStatus_t status);

namespace {

// What NVIDIA recommends from Hopper on. A step reserves only what its algorithm needs.
constexpr uint64_t kMaxBlasWorkspace = uint64_t{32} << 20;
constexpr int kMaxAlgorithms = 3;

struct CublasApi {
  SharedLibrary library = LoadToolkitLibrary(UsableNames("libcublasLt"));

  GCONV_CUDA_FUNCTION(get_status_string, cublasLtGetStatusString);
  GCONV_CUDA_FUNCTION(get_version, cublasLtGetVersion);
  GCONV_CUDA_FUNCTION(create, cublasLtCreate);
  GCONV_CUDA_FUNCTION(create_operation, cublasLtMatmulDescCreate);
  GCONV_CUDA_FUNCTION(set_operation, cublasLtMatmulDescSetAttribute);
  GCONV_CUDA_FUNCTION(destroy_operation, cublasLtMatmulDescDestroy);
  GCONV_CUDA_FUNCTION(create_layout, cublasLtMatrixLayoutCreate);
  GCONV_CUDA_FUNCTION(set_layout, cublasLtMatrixLayoutSetAttribute);
  GCONV_CUDA_FUNCTION(destroy_layout, cublasLtMatrixLayoutDestroy);
  GCONV_CUDA_FUNCTION(create_preference, cublasLtMatmulPreferenceCreate);
  GCONV_CUDA_FUNCTION(set_preference, cublasLtMatmulPreferenceSetAttribute);
  GCONV_CUDA_FUNCTION(destroy_preference, cublasLtMatmulPreferenceDestroy);
  GCONV_CUDA_FUNCTION(get_heuristic, cublasLtMatmulAlgoGetHeuristic);
  GCONV_CUDA_FUNCTION(multiply, cublasLtMatmul);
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
  cudaDataType scale;  // The type of alpha and beta.
  const void* one;
  const void* zero;
};

template <typename T>
constexpr T kOne = 1;
template <typename T>
constexpr T kZero = 0;

constexpr auto kPrecisions = std::to_array<Precision>({
    {DType::kFloat16, CUDA_R_16F, CUBLAS_COMPUTE_32F, CUDA_R_32F, &kOne<float>, &kZero<float>},
    {DType::kBFloat16, CUDA_R_16BF, CUBLAS_COMPUTE_32F, CUDA_R_32F, &kOne<float>, &kZero<float>},
    {DType::kFloat32, CUDA_R_32F, CUBLAS_COMPUTE_32F, CUDA_R_32F, &kOne<float>, &kZero<float>},
    {DType::kFloat64, CUDA_R_64F, CUBLAS_COMPUTE_64F, CUDA_R_64F, &kOne<double>, &kZero<double>},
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

// One of cuBLASLt's descriptors. An attribute's value must have just the type that it documents.
template <auto Create, auto SetAttribute, auto Destroy, typename Handle>
class Attributes {
 public:
  template <typename... Arguments>
  explicit Attributes(Arguments... arguments) {
    (Cublas().*Create)(&handle_, arguments...);
  }
  Attributes(const Attributes&) = delete;
  Attributes& operator=(const Attributes&) = delete;
  ~Attributes() { (Cublas().*Destroy).Unchecked(handle_); }

  template <typename T>
  void Set(auto name, T value) const {
    (Cublas().*SetAttribute)(handle_, name, static_cast<const void*>(&value), sizeof(value));
  }

  Handle get() const { return handle_; }

 private:
  Handle handle_ = nullptr;
};

using Operation = Attributes<&CublasApi::create_operation, &CublasApi::set_operation,
                             &CublasApi::destroy_operation, cublasLtMatmulDesc_t>;
using Preference = Attributes<&CublasApi::create_preference, &CublasApi::set_preference,
                              &CublasApi::destroy_preference, cublasLtMatmulPreference_t>;

class Layout : public Attributes<&CublasApi::create_layout, &CublasApi::set_layout,
                                 &CublasApi::destroy_layout, cublasLtMatrixLayout_t> {
 public:
  Layout(cudaDataType type, const Matrices& matrices, I64 batch, I64 rows, I64 columns)
      : Layout(type, *TransposeOf(matrices, rows, columns), rows, columns) {
    if (batch > 1) {
      Set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(batch));
      Set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t{matrices.batch_stride});
    }
  }

  int32_t operation() const { return operation_; }

 private:
  // A layout has the sizes of the matrix as it is stored.
  Layout(cudaDataType type, Transpose transpose, I64 rows, I64 columns)
      : Attributes(type, transpose.operation == CUBLAS_OP_N ? columns : rows,
                   transpose.operation == CUBLAS_OP_N ? rows : columns, transpose.leading),
        operation_(transpose.operation) {}

  cublasOperation_t operation_;
};

// The output's transpose is the right's transpose times the left's.
struct Problem {
  explicit Problem(const Gemm& gemm)
      : precision(*std::ranges::find(kPrecisions, gemm.dtype, &Precision::dtype)),
        operation(gemm.tf32 && gemm.dtype == DType::kFloat32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                             : precision.compute,
                  precision.scale),
        a(precision.data, gemm.matmul.right, gemm.matmul.batch, gemm.matmul.k, gemm.matmul.n),
        b(precision.data, gemm.matmul.left, gemm.matmul.batch, gemm.matmul.m, gemm.matmul.k),
        d(precision.data, gemm.matmul.output, gemm.matmul.batch, gemm.matmul.m, gemm.matmul.n) {
    operation.Set(CUBLASLT_MATMUL_DESC_TRANSA, a.operation());
    operation.Set(CUBLASLT_MATMUL_DESC_TRANSB, b.operation());
    uint32_t epilogue = gemm.activation;
    if (gemm.bias) {
      epilogue = (epilogue & ~CUBLASLT_EPILOGUE_DEFAULT) | CUBLASLT_EPILOGUE_BIAS;
      operation.Set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, Pointer(*gemm.bias));
    }
    operation.Set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
  }

  Precision precision;
  Operation operation;
  Layout a;
  Layout b;
  Layout d;  // And that of C.
};

}  // namespace

template <>
void ThrowFailure(const char* function, cublasStatus_t status) {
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

Installation Blas::Find() {
  const size_t version = Cublas().get_version.Unchecked();
  return {Format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100),
          Cublas().library.path()};
}

Blas::Blas() {
  const ProfileSpan span("cuda", "start cuBLAS");
  Cublas().create(&handle_);
}

std::vector<Blas::Algorithm> Blas::AlgorithmsFor(const Gemm& gemm) const {
  const Problem problem(gemm);
  const Preference preference;
  preference.Set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMaxBlasWorkspace);
  // The other schemes keep partial sums in the output's dtype.
  preference.Set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                 uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  const auto align = [&](cublasLtMatmulPreferenceAttributes_t name, Address address) {
    preference.Set(name, static_cast<uint32_t>(std::gcd(address, Address{kAlignment})));
  };
  const Address output = gemm.matmul.output.address;
  align(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, gemm.matmul.right.address);
  align(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, gemm.matmul.left.address);
  align(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, gemm.residual.value_or(output));
  align(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, output);

  std::vector<Algorithm> algorithms(kMaxAlgorithms);
  int count = 0;
  const cublasStatus_t status = Cublas().get_heuristic.Unchecked(
      handle_, problem.operation.get(), problem.a.get(), problem.b.get(), problem.d.get(),
      problem.d.get(), preference.get(), kMaxAlgorithms, algorithms.data(), &count);
  algorithms.resize(status == CUBLAS_STATUS_SUCCESS ? count : 0);
  std::erase_if(algorithms, [](const auto& each) { return each.state != CUBLAS_STATUS_SUCCESS; });
  return algorithms;
}

void Blas::Enqueue(const Gemm& gemm, const Algorithm& algorithm, Address workspace,
                   CUstream stream) const {
  const Problem problem(gemm);
  const auto& [left, right, output, batch, m, n, k] = gemm.matmul;
  // clang-format off
  Cublas().multiply(handle_, problem.operation.get(),
                    problem.precision.one,
                    Pointer(right.address), problem.a.get(),
                    Pointer(left.address), problem.b.get(),
                    gemm.residual ? problem.precision.one : problem.precision.zero,
                    Pointer(gemm.residual.value_or(output.address)), problem.d.get(),
                    Pointer(output.address), problem.d.get(),
                    &algorithm.algo, Pointer(workspace), algorithm.workspaceSize, stream);
  // clang-format on
}

}  // namespace gconv::cuda
