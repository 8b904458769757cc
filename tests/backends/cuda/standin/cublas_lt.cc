// libcublasLt.so.13: the entry points that gconv uses, with the semantics that cublasLt.h
// documents.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <map>
#include <numbers>
#include <numeric>
#include <utility>
#include <vector>

#include <cublasLt.h>

#include "base/dtype.h"
#include "base/elements.h"
#include "standin/capture.h"
#include "standin/context.h"
#include "standin/gemm.h"
#include "standin/real.h"
#include "standin/setting.h"
#include "standin/violation.h"

// NOLINTNEXTLINE(readability-identifier-naming)
struct cublasLtContext {};

namespace gconv::standin {
namespace {

// A descriptor: the attributes that are modelled, each with its size and its value.
class Fields {
 public:
  struct Field {
    size_t size;
    uint64_t value;
  };

  explicit Fields(std::map<int, Field> defaults) : fields_(std::move(defaults)) {}

  static Fields& Of(void* handle) { return *static_cast<Fields*>(handle); }

  void Set(int name, const void* value, size_t size) {
    Require(fields_.contains(name), CUDA_ERROR_NOT_SUPPORTED, "attribute {} is not modelled", name);
    Field& field = fields_.at(name);
    Require(size == field.size, CUDA_ERROR_INVALID_VALUE, "attribute {} has {} bytes, not {}", name,
            field.size, size);
    std::memcpy(&field.value, value, size);
  }

  int64_t operator[](int name) const { return static_cast<int64_t>(fields_.at(name).value); }

 private:
  std::map<int, Field> fields_;
};

// What the heuristics put in an algorithm's opaque bytes.
struct Choice {
  uint64_t rank;
  std::array<uint64_t, 4> alignments;  // That it needs of A, B, C and D.
  uint64_t bias_alignment;
  uint64_t workspace_size;
  uint64_t sums_in_output_type;
};

cublasStatus_t EnterBlas(const char* function, const std::function<void()>& body) {
  switch (Enter(function, body)) {
    case CUDA_SUCCESS:
      return CUBLAS_STATUS_SUCCESS;
    case CUDA_ERROR_INVALID_VALUE:
      return CUBLAS_STATUS_INVALID_VALUE;
    case CUDA_ERROR_NOT_SUPPORTED:
      return CUBLAS_STATUS_NOT_SUPPORTED;
    default:
      return CUBLAS_STATUS_EXECUTION_FAILED;
  }
}

template <typename Handle>
cublasStatus_t CreateFields(Handle* handle, std::map<int, Fields::Field> defaults) {
  *handle = reinterpret_cast<Handle>(new Fields(std::move(defaults)));
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t DestroyFields(void* handle) {
  delete &Fields::Of(handle);
  return CUBLAS_STATUS_SUCCESS;
}

// The rows of the manual's table that are modelled. A, B, C and D have one type in each.
DType CheckedType(const Fields& operation, const std::array<const Fields*, 4>& layouts) {
  const std::map<std::array<int64_t, 3>, DType> table = {
      {{CUDA_R_16F, CUBLAS_COMPUTE_32F, CUDA_R_32F}, DType::kFloat16},
      {{CUDA_R_16BF, CUBLAS_COMPUTE_32F, CUDA_R_32F}, DType::kBFloat16},
      {{CUDA_R_32F, CUBLAS_COMPUTE_32F, CUDA_R_32F}, DType::kFloat32},
      {{CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32, CUDA_R_32F}, DType::kFloat32},
      {{CUDA_R_64F, CUBLAS_COMPUTE_64F, CUDA_R_64F}, DType::kFloat64}};
  const int64_t type = (*layouts[0])[CUBLASLT_MATRIX_LAYOUT_TYPE];
  const auto row = table.find({type, operation[CUBLASLT_MATMUL_DESC_COMPUTE_TYPE],
                               operation[CUBLASLT_MATMUL_DESC_SCALE_TYPE]});
  for (const Fields* layout : layouts) {
    Require(row != table.end() && (*layout)[CUBLASLT_MATRIX_LAYOUT_TYPE] == type,
            CUDA_ERROR_NOT_SUPPORTED, "these types are not modelled");
    const int64_t count = (*layout)[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT];
    Require(count == (*layouts[0])[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT], CUDA_ERROR_INVALID_VALUE,
            "the batch counts differ");
    Require(count == 1 || (*layout)[CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET] > 0,
            CUDA_ERROR_NOT_SUPPORTED, "the manual does not promise a batch stride of 0");
  }
  return row->second;
}

Matrix MatrixOf(const Fields& layout, const void* pointer, int64_t instance, DType dtype) {
  const int64_t rows = layout[CUBLASLT_MATRIX_LAYOUT_ROWS];
  const int64_t columns = layout[CUBLASLT_MATRIX_LAYOUT_COLS];
  const int64_t leading = layout[CUBLASLT_MATRIX_LAYOUT_LD];
  Require(leading >= rows, CUDA_ERROR_INVALID_VALUE, "{} rows have a leading dimension of {}", rows,
          leading);
  const int64_t offset = instance * layout[CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET];
  std::byte* data = Context::Current().memory().Resolve(
      std::bit_cast<Address>(pointer) + ByteCount(dtype, offset),
      ByteCount(dtype, (columns - 1) * leading + rows));
  return {data, rows, columns, leading};
}

void RequireFit(const Matrix& a, const Matrix& b, const Matrix& c, const Matrix& d) {
  const auto sizes = [](const Matrix& x) {
    return x.transposed ? std::pair(x.columns, x.rows) : std::pair(x.rows, x.columns);
  };
  Require(sizes(a).second == sizes(b).first && sizes(c) == sizes(d) &&
              sizes(d) == std::pair(sizes(a).first, sizes(b).second),
          CUDA_ERROR_INVALID_VALUE, "the sizes of the matrices do not fit");
}

// The instances of D must not overlap. They may follow each other, or share out each column.
void RequireDisjoint(const Fields& d) {
  const int64_t count = d[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT];
  const int64_t stride = d[CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET];
  const int64_t rows = d[CUBLASLT_MATRIX_LAYOUT_ROWS];
  const int64_t leading = d[CUBLASLT_MATRIX_LAYOUT_LD];
  const bool follow = stride >= (d[CUBLASLT_MATRIX_LAYOUT_COLS] - 1) * leading + rows;
  const bool interleave = stride >= rows && (count - 1) * stride + rows <= leading;
  Require(count == 1 || follow || interleave, CUDA_ERROR_INVALID_VALUE, "instances of D overlap");
}

double TanhGelu(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

// alpha * product + beta * C, then the bias, and then the activation. With a beta of 0, C is not
// read.
Finish EpilogueOf(const Fields& operation, DType dtype, double alpha, double beta,
                  const Matrix& c) {
  const int64_t epilogue = operation[CUBLASLT_MATMUL_DESC_EPILOGUE];
  constexpr std::array kModelled = {CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_BIAS,
                                    CUBLASLT_EPILOGUE_RELU,    CUBLASLT_EPILOGUE_RELU_BIAS,
                                    CUBLASLT_EPILOGUE_GELU,    CUBLASLT_EPILOGUE_GELU_BIAS};
  Require(std::ranges::count(kModelled, epilogue) > 0, CUDA_ERROR_NOT_SUPPORTED,
          "epilogue {} is not modelled", epilogue);
  const std::byte* bias =
      (epilogue & CUBLASLT_EPILOGUE_BIAS) != 0
          ? Context::Current().memory().Resolve(operation[CUBLASLT_MATMUL_DESC_BIAS_POINTER],
                                                ByteCount(dtype, c.rows))
          : nullptr;
  return [=](int64_t number, std::span<double> column) {
    std::vector<double> kept(column.size());
    std::vector<double> offsets(column.size());
    if (beta != 0) {
      LoadElements<double>(dtype, c.data + ByteCount(dtype, number * c.leading), kept);
    }
    if (bias != nullptr) {
      LoadElements<double>(dtype, bias, offsets);
    }
    for (size_t i = 0; i < column.size(); ++i) {
      const double x = alpha * column[i] + beta * kept[i] + offsets[i];
      column[i] = (epilogue & CUBLASLT_EPILOGUE_RELU) != 0   ? Relu(x)
                  : (epilogue & CUBLASLT_EPILOGUE_GELU) != 0 ? TanhGelu(x)
                                                             : x;
    }
  };
}

void RequireAligned(const void* pointer, uint64_t alignment) {
  Require(std::bit_cast<Address>(pointer) % alignment == 0, CUDA_ERROR_NOT_SUPPORTED,
          "the algorithm needs an alignment of {}", alignment);
}

}  // namespace
}  // namespace gconv::standin

namespace standin = gconv::standin;
using standin::Context;
using standin::EnterBlas;
using standin::Fields;
using standin::Require;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

const char* cublasLtGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_SUCCESS ? "no error" : "refused by the stand-in";
}

size_t cublasLtGetVersion() {
  return 130000;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  if (standin::IsInCudnn(__builtin_return_address(0))) {
    return CUBLAS_STATUS_NOT_INITIALIZED;  // It does without.
  }
  return EnterBlas(__func__, [&] {
    static cublasLtContext shared;
    standin::RequireThreadNotCapturing();
    ++Context::Current().counters().handles;
    *handle = &shared;
  });
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute, cudaDataType_t scale) {
  return standin::CreateFields(operation,
                               {{CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, {4, compute}},
                                {CUBLASLT_MATMUL_DESC_SCALE_TYPE, {4, scale}},
                                {CUBLASLT_MATMUL_DESC_TRANSA, {4, CUBLAS_OP_N}},
                                {CUBLASLT_MATMUL_DESC_TRANSB, {4, CUBLAS_OP_N}},
                                {CUBLASLT_MATMUL_DESC_EPILOGUE, {4, CUBLASLT_EPILOGUE_DEFAULT}},
                                {CUBLASLT_MATMUL_DESC_BIAS_POINTER, {8, 0}}});
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  return standin::CreateFields(layout,
                               {{CUBLASLT_MATRIX_LAYOUT_TYPE, {4, type}},
                                {CUBLASLT_MATRIX_LAYOUT_ROWS, {8, rows}},
                                {CUBLASLT_MATRIX_LAYOUT_COLS, {8, columns}},
                                {CUBLASLT_MATRIX_LAYOUT_LD, {8, static_cast<uint64_t>(leading)}},
                                {CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, {4, 1}},
                                {CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, {8, 0}}});
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return standin::CreateFields(
      preference,
      {{CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, {8, 0}},
       {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, {4, CUBLASLT_REDUCTION_SCHEME_MASK}},
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, {4, 256}},
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, {4, 256}},
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, {4, 256}},
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, {4, 256}}});
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t descriptor,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t size) {
  return EnterBlas(__func__, [&] { Fields::Of(descriptor).Set(name, value, size); });
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t descriptor) {
  return standin::DestroyFields(descriptor);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t descriptor,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t size) {
  return EnterBlas(__func__, [&] { Fields::Of(descriptor).Set(name, value, size); });
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t descriptor) {
  return standin::DestroyFields(descriptor);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t descriptor,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t size) {
  return EnterBlas(__func__, [&] { Fields::Of(descriptor).Set(name, value, size); });
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t descriptor) {
  return standin::DestroyFields(descriptor);
}

// Each algorithm takes all that the preference allows, but for a workspace that grows with its
// rank.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int most,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* count) {
  return EnterBlas(__func__, [&] {
    Context::Current();
    standin::CheckedType(Fields::Of(operation),
                         {&Fields::Of(a), &Fields::Of(b), &Fields::Of(c), &Fields::Of(d)});
    const auto allowed = [&](int name) {
      return static_cast<uint64_t>(Fields::Of(preference)[name]);
    };
    const auto bias =
        static_cast<uint64_t>(Fields::Of(operation)[CUBLASLT_MATMUL_DESC_BIAS_POINTER]);
    *count = std::min(most, standin::Setting("CUDA_STANDIN_BLAS_ALGORITHMS", 2));
    for (uint64_t rank = 0; std::cmp_less(rank, *count); ++rank) {
      const standin::Choice choice = {
          rank,
          {allowed(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
           allowed(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
           allowed(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES),
           allowed(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)},
          std::gcd(bias, uint64_t{256}),
          std::min(allowed(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES), (rank + 1) << 12),
          allowed(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) &
              ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE};
      results[rank] = {std::bit_cast<cublasLtMatmulAlgo_t>(choice), choice.workspace_size,
                       CUBLAS_STATUS_SUCCESS};
    }
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t descriptor,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_size, cudaStream_t stream) {
  return EnterBlas(__func__, [&] {
    Context& context = Context::Current();
    const Fields& operation = Fields::Of(descriptor);
    const std::array<const Fields*, 4> layouts = {&Fields::Of(a_layout), &Fields::Of(b_layout),
                                                  &Fields::Of(c_layout), &Fields::Of(d_layout)};
    const std::array<const void*, 4> pointers = {a, b, c, d};
    const gconv::DType dtype = standin::CheckedType(operation, layouts);
    standin::RequireDisjoint(*layouts[3]);

    const auto choice = std::bit_cast<standin::Choice>(*algorithm);
    Require(std::cmp_greater_equal(choice.rank, standin::Setting("CUDA_STANDIN_BLAS_FAILURES", 0)),
            CUDA_ERROR_LAUNCH_FAILED, "this algorithm was told to fail");
    Require(choice.sums_in_output_type == 0, CUDA_ERROR_NOT_SUPPORTED,
            "partial sums in the output's type are not modelled");
    Require(workspace_size >= choice.workspace_size, CUDA_ERROR_INVALID_VALUE,
            "the workspace is too small");
    standin::RequireAligned(workspace, 256);
    standin::RequireAligned(std::bit_cast<void*>(operation[CUBLASLT_MATMUL_DESC_BIAS_POINTER]),
                            choice.bias_alignment);
    for (size_t i = 0; i < pointers.size(); ++i) {
      standin::RequireAligned(pointers[i], choice.alignments[i]);
    }
    const std::span scratch(
        workspace_size > 0
            ? context.memory().Resolve(std::bit_cast<standin::Address>(workspace), workspace_size)
            : nullptr,
        workspace_size);

    // Alpha and beta are on the host, and are read at once.
    const bool is_f64 = dtype == gconv::DType::kFloat64;
    const auto scalar = [&](const void* number) {
      return is_f64 ? *static_cast<const double*>(number) : *static_cast<const float*>(number);
    };
    std::vector<std::function<void()>> instances;
    for (int64_t i = 0; i < (*layouts[0])[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT]; ++i) {
      std::array<standin::Matrix, 4> x = {};
      for (size_t j = 0; j < x.size(); ++j) {
        x[j] = MatrixOf(*layouts[j], pointers[j], i, dtype);
      }
      x[0].transposed = operation[CUBLASLT_MATMUL_DESC_TRANSA] != CUBLAS_OP_N;
      x[1].transposed = operation[CUBLASLT_MATMUL_DESC_TRANSB] != CUBLAS_OP_N;
      x[0].tf32 = x[1].tf32 =
          operation[CUBLASLT_MATMUL_DESC_COMPUTE_TYPE] == CUBLAS_COMPUTE_32F_FAST_TF32;
      standin::RequireFit(x[0], x[1], x[2], x[3]);
      instances.emplace_back(
          std::bind_front(is_f64 ? standin::Gemm<double> : standin::Gemm<float>, dtype, x[0], x[1],
                          x[3], EpilogueOf(operation, dtype, scalar(alpha), scalar(beta), x[2])));
    }
    context.EnqueueCall(stream, [=, &context] {
      std::ranges::fill(scratch, std::byte{0xff});
      for (const auto& multiply : instances) {
        multiply();
      }
      ++context.counters().blas_calls;
    });
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
