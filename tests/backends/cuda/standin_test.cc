// The stand-in's own tests. Each plants a bug that a GPU would punish, and sees it caught.

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include <cublasLt.h>
#include <cuda.h>
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "backends/cuda/driver/compiler.h"
#include "base/format.h"
#include "setting.h"
#include "tests/support/errors.h"

namespace gconv::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::IsNan;

// It holds for every test of this program.
const Setting kRefuseSpills("CUDA_STANDIN_REFUSE_SPILLS", 1);

struct Arguments {
  CUdeviceptr data;
  long long number;
};

struct Launch {
  std::array<unsigned, 3> grid = {1, 1, 1};
  unsigned threads = 1;
  size_t arguments_size = sizeof(Arguments);
};

constexpr const char* kStore = "data[number] = 1;";

void* Pointer(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

class Standin : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(cuInit(0), CUDA_SUCCESS);
    ASSERT_EQ(cuDevicePrimaryCtxRetain(&context_, 0), CUDA_SUCCESS);
    ASSERT_EQ(cuCtxPushCurrent(context_), CUDA_SUCCESS);
    ASSERT_EQ(cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  }

  void TearDown() override {
    cuCtxPopCurrent(nullptr);
    cuDevicePrimaryCtxRelease(0);
  }

  CUcontext context() const { return context_; }
  CUstream stream() const { return stream_; }

  static CUdeviceptr Allocate(size_t floats) {
    CUdeviceptr address = 0;
    EXPECT_EQ(cuMemAlloc(&address, floats * sizeof(float)), CUDA_SUCCESS);
    return address;
  }

  CUdeviceptr Upload(const std::vector<float>& values) const {
    const CUdeviceptr address = Allocate(values.size());
    cuMemcpyHtoDAsync(address, values.data(), values.size() * sizeof(float), stream_);
    EXPECT_EQ(cuStreamSynchronize(stream_), CUDA_SUCCESS);
    return address;
  }

  std::vector<float> Download(CUdeviceptr address, size_t floats) const {
    std::vector<float> values(floats);
    EXPECT_EQ(cuMemcpyDtoHAsync(values.data(), address, floats * sizeof(float), stream_),
              CUDA_SUCCESS);
    EXPECT_EQ(cuStreamSynchronize(stream_), CUDA_SUCCESS);
    return values;
  }

  static std::vector<char> Compile(const char* body, int architecture = 90) {
    return cuda::CompileCubin(Format(R"(
        struct Arguments {{ float* data; long long number; }};
        extern "C" __global__ void Kernel(Arguments arguments) {{
          const auto [data, number] = arguments;
          {}
        }})",
                                     body),
                              architecture);
  }

  static CUfunction Load(const char* body) {
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    EXPECT_EQ(cuModuleLoadData(&module, Compile(body).data()), CUDA_SUCCESS);
    EXPECT_EQ(cuModuleGetFunction(&function, module, "Kernel"), CUDA_SUCCESS);
    return function;
  }

  CUresult Enqueue(CUfunction function, Arguments arguments, Launch launch = {}) const {
    auto extra = std::to_array<void*>({CU_LAUNCH_PARAM_BUFFER_POINTER, &arguments,
                                       CU_LAUNCH_PARAM_BUFFER_SIZE, &launch.arguments_size,
                                       CU_LAUNCH_PARAM_END});
    return cuLaunchKernel(function, launch.grid[0], launch.grid[1], launch.grid[2], launch.threads,
                          1, 1, 0, stream_, nullptr, extra.data());
  }

  // The result of the launch, or else of waiting for it.
  CUresult Execute(CUfunction function, Arguments arguments, Launch launch = {}) const {
    const CUresult status = Enqueue(function, arguments, launch);
    return status != CUDA_SUCCESS ? status : cuStreamSynchronize(stream_);
  }

 private:
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
};

TEST_F(Standin, MemoryStartsAsNan) {
  EXPECT_THAT(Download(Allocate(3), 3), Each(IsNan()));
}

TEST_F(Standin, TheHostCannotReadTheDevice) {
  const auto* device = static_cast<const volatile float*>(Pointer(Upload({1})));
  EXPECT_DEATH(static_cast<void>(*device), "");
}

TEST_F(Standin, ACopyWaitsForASynchronisation) {
  float value = 0;
  ASSERT_EQ(cuMemcpyDtoHAsync(&value, Upload({7}), sizeof(value), stream()), CUDA_SUCCESS);
  EXPECT_EQ(value, 0);
  ASSERT_EQ(cuStreamSynchronize(stream()), CUDA_SUCCESS);
  EXPECT_EQ(value, 7);
}

TEST_F(Standin, WrongUsesOfMemoryAreRefused) {
  CUdeviceptr address = 0;
  EXPECT_EQ(cuMemAlloc(&address, 0), CUDA_ERROR_INVALID_VALUE);
  address = Allocate(2);
  EXPECT_EQ(cuMemsetD8Async(address + 1, 0, 8, stream()), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemsetD8Async(address, 0, 8, nullptr), CUDA_ERROR_NOT_SUPPORTED);
  EXPECT_EQ(cuMemFree(address), CUDA_SUCCESS);
  EXPECT_EQ(cuMemFree(address), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Standin, TheContextIsNotCurrentOnAnotherThread) {
  CUdeviceptr address = 0;
  std::thread([&] { EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_INVALID_CONTEXT); }).join();
}

TEST_F(Standin, ASupersededNameIsNotFound) {
  EXPECT_NE(dlsym(RTLD_DEFAULT, "cuMemAlloc_v2"), nullptr);
  EXPECT_EQ(dlsym(RTLD_DEFAULT, "cuMemAlloc"), nullptr);
}

TEST_F(Standin, ACubinForAnotherArchitectureIsRefused) {
  CUmodule module = nullptr;
  EXPECT_EQ(cuModuleLoadData(&module, Compile(kStore, 89).data()), CUDA_ERROR_NO_BINARY_FOR_GPU);
  EXPECT_EQ(cuModuleLoadData(&module, Compile(kStore, 100).data()), CUDA_ERROR_NO_BINARY_FOR_GPU);
  EXPECT_EQ(cuModuleLoadData(&module, ""), CUDA_ERROR_INVALID_IMAGE);
}

TEST_F(Standin, WrongLaunchesAreRefused) {
  CUfunction store = Load(kStore);
  const Arguments arguments = {Allocate(1), 0};
  for (const Launch& launch : {Launch{.grid = {0, 1, 1}}, Launch{.grid = {1, 65536, 1}},
                               Launch{.threads = 1025}, Launch{.arguments_size = 12}}) {
    EXPECT_EQ(Execute(store, arguments, launch), CUDA_ERROR_INVALID_VALUE);
  }
  EXPECT_EQ(Execute(store, arguments, {.grid = {2, 3, 4}, .threads = 1024}), CUDA_SUCCESS);
}

TEST_F(Standin, OneElementPastTheEndRuinsTheContext) {
  CUfunction store = Load(kStore);
  CUdeviceptr address = Allocate(3);
  EXPECT_EQ(Execute(store, {address, 2}), CUDA_SUCCESS);
  EXPECT_EQ(Execute(store, {address, 3}), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(Standin, AReadBeforeTheStartIsCaught) {
  EXPECT_EQ(Execute(Load("data[0] = data[number];"), {Allocate(3), -1}),
            CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(Standin, AMisalignedAccessIsCaught) {
  EXPECT_EQ(Execute(Load(kStore), {Allocate(3) + 2, 0}), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(Standin, AUseAfterFreeIsCaught) {
  const CUdeviceptr address = Allocate(3);
  cuMemFree(address);
  Allocate(3);
  EXPECT_EQ(Execute(Load(kStore), {address, 0}), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(Standin, AHostPointerIsCaught) {
  float host = 0;
  EXPECT_EQ(Execute(Load(kStore), {reinterpret_cast<CUdeviceptr>(&host), 0}),
            CUDA_ERROR_ILLEGAL_ADDRESS);
}

// Every thread reads what the first one shared, but only those below `number` wait for it.
constexpr const char* kShare = R"(
    __shared__ float shared[4];
    shared[threadIdx.x] = 5;
    if (threadIdx.x < number) __syncthreads();
    data[blockIdx.x * 4 + threadIdx.x] = shared[0];)";

TEST_F(Standin, AMissingBarrierGivesWrongResults) {
  CUfunction share = Load(kShare);
  const Launch launch = {.grid = {2, 1, 1}, .threads = 4};
  const CUdeviceptr address = Allocate(8);
  ASSERT_EQ(Execute(share, {address, 4}, launch), CUDA_SUCCESS);
  EXPECT_THAT(Download(address, 8), Each(5));
  ASSERT_EQ(Execute(share, {address, 0}, launch), CUDA_SUCCESS);
  EXPECT_THAT(Download(address, 8), testing::Contains(IsNan()));
}

TEST_F(Standin, ABarrierThatSomeThreadsMissIsCaught) {
  EXPECT_EQ(Execute(Load(kShare), {Allocate(4), 2}, {.threads = 4}), CUDA_ERROR_LAUNCH_FAILED);
}

TEST_F(Standin, AWideAccessNeedsItsOwnAlignment) {
  CUfunction sum = Load(R"(
      struct alignas(16) Four { float x, y, z, w; };
      const Four four = *reinterpret_cast<Four*>(data + number);
      data[0] = four.x + four.w;)");
  EXPECT_EQ(Execute(sum, {Allocate(8), 4}), CUDA_SUCCESS);
  EXPECT_EQ(Execute(sum, {Allocate(8), 2}), CUDA_ERROR_ILLEGAL_ADDRESS);
}

// The threads below `number` pass their own number twice to the lane before. Then each reads what
// the first thread shared, with no barrier.
constexpr const char* kShuffle = R"(
    __shared__ float shared;
    if (threadIdx.x == 0) shared = 5;
    unsigned value = threadIdx.x;
    for (int i = 0; i < 2 && threadIdx.x < number; ++i) {
      value = __shfl_sync(~0U, value, threadIdx.x + 1);
    }
    data[threadIdx.x] = value;
    data[64 + blockIdx.x * 64 + threadIdx.x] = shared;)";

TEST_F(Standin, AShuffleStaysInItsWarpAndIsNoBarrier) {
  const CUdeviceptr address = Allocate(192);
  ASSERT_EQ(Execute(Load(kShuffle), {address, 64}, {.grid = {2, 1, 1}, .threads = 64}),
            CUDA_SUCCESS);
  const std::vector<float> values = Download(address, 192);
  EXPECT_THAT(std::vector(&values[29], &values[34]), ElementsAre(31, 0, 1, 34, 35));
  EXPECT_THAT(values, testing::Contains(IsNan()));
}

TEST_F(Standin, AShuffleThatSomeOfAWarpMissIsCaught) {
  CUfunction shuffle = Load(kShuffle);
  EXPECT_EQ(Execute(shuffle, {Allocate(128), 32}, {.threads = 64}), CUDA_SUCCESS);
  EXPECT_EQ(Execute(shuffle, {Allocate(128), 40}, {.threads = 64}), CUDA_ERROR_LAUNCH_FAILED);
}

TEST_F(Standin, AKernelThatSpillsIsRefused) {
  constexpr const char* kHoard = R"(
      float held[300];
      _Pragma("unroll") for (int i = 0; i < 300; ++i) held[i] = ((volatile float*)data)[i];
      _Pragma("unroll") for (int i = 0; i < 300; ++i) ((volatile float*)data)[i] = held[299 - i];)";
  EXPECT_TRUE(Fails(ErrorCode::kDevice, "spilled", [&] { Compile(kHoard); }));
}

TEST_F(Standin, OnlyPassedEventsThatKeepTimeCanBeCompared) {
  CUevent timed = nullptr;
  CUevent untimed = nullptr;
  ASSERT_EQ(cuEventCreate(&timed, CU_EVENT_DEFAULT), CUDA_SUCCESS);
  ASSERT_EQ(cuEventCreate(&untimed, CU_EVENT_DISABLE_TIMING), CUDA_SUCCESS);
  cuEventRecord(timed, stream());
  cuEventRecord(untimed, stream());
  float elapsed = 0;
  EXPECT_EQ(cuEventElapsedTime(&elapsed, timed, timed), CUDA_ERROR_NOT_READY);
  cuStreamSynchronize(stream());
  EXPECT_EQ(cuEventElapsedTime(&elapsed, timed, timed), CUDA_SUCCESS);
  EXPECT_EQ(cuEventElapsedTime(&elapsed, timed, untimed), CUDA_ERROR_INVALID_HANDLE);
  cuEventDestroy(timed);
  cuEventDestroy(untimed);
}

class StandinCapture : public Standin {
 protected:
  void TearDown() override {
    if (instance_ != nullptr) {
      cuGraphExecDestroy(instance_);
    }
    Standin::TearDown();
  }

  // The result of ending the capture.
  CUresult Capture(const std::function<void()>& work) {
    EXPECT_EQ(cuStreamBeginCapture(stream(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL), CUDA_SUCCESS);
    work();
    CUgraph graph = nullptr;
    const CUresult status = cuStreamEndCapture(stream(), &graph);
    if (status == CUDA_SUCCESS) {
      EXPECT_EQ(cuGraphInstantiate(&instance_, graph, 0), CUDA_SUCCESS);
      cuGraphDestroy(graph);
    }
    return status;
  }

  CUresult Replay() const {
    EXPECT_EQ(cuGraphLaunch(instance_, stream()), CUDA_SUCCESS);
    return cuStreamSynchronize(stream());
  }

 private:
  CUgraphExec instance_ = nullptr;
};

TEST_F(StandinCapture, CapturedWorkRunsOnlyAtEachLaunch) {
  CUfunction add = Load("data[0] += number;");
  const CUdeviceptr address = Upload({0});
  ASSERT_EQ(Capture([&] { Enqueue(add, {address, 2}); }), CUDA_SUCCESS);
  EXPECT_THAT(Download(address, 1), ElementsAre(0));
  Replay();
  Replay();
  EXPECT_THAT(Download(address, 1), ElementsAre(4));
}

TEST_F(StandinCapture, WhatACaptureForbidsMakesItFail) {
  CUdeviceptr address = Allocate(1);
  const std::vector<char> cubin = Compile(kStore);
  CUmodule module = nullptr;
  cublasLtHandle_t handle = nullptr;
  float host = 0;
  const std::vector<std::function<void()>> mistakes = {
      [&] { cuStreamSynchronize(stream()); },
      [&] { cuMemAlloc(&address, 4); },
      [&] { cuMemFree(address); },
      [&] { cuModuleLoadData(&module, cubin.data()); },
      [&] { cublasLtCreate(&handle); },
      [&] { cuMemcpyDtoHAsync(&host, address, 4, stream()); },
      [&] {
        std::thread([&] {
          cuCtxPushCurrent(context());
          cuStreamSynchronize(stream());
        }).join();
      }};
  for (const auto& mistake : mistakes) {
    EXPECT_EQ(Capture(mistake), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  }
  EXPECT_EQ(cuStreamSynchronize(stream()), CUDA_SUCCESS);
}

TEST_F(StandinCapture, AnotherThreadMayAllocateButNotEndIt) {
  const auto intrude = [&] {
    cuCtxPushCurrent(context());
    Allocate(1);
    CUgraph graph = nullptr;
    EXPECT_EQ(cuStreamEndCapture(stream(), &graph), CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
  };
  EXPECT_EQ(Capture([&] { std::thread(intrude).join(); }), CUDA_SUCCESS);
}

TEST_F(StandinCapture, AFrozenAddressThatHasBeenFreedIsCaught) {
  const CUdeviceptr address = Allocate(1);
  ASSERT_EQ(Capture([&] { cuMemsetD8Async(address, 0, 4, stream()); }), CUDA_SUCCESS);
  EXPECT_EQ(Replay(), CUDA_SUCCESS);
  cuMemFree(address);
  EXPECT_EQ(Replay(), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(StandinCapture, AnotherThreadThatSynchronisesTheDeviceFailsAndSpoilsIt) {
  const auto intrude = [&] {
    cuCtxPushCurrent(context());
    EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  };
  EXPECT_EQ(Capture([&] { std::thread(intrude).join(); }), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

class StandinBlas : public Standin {
 protected:
  struct Operand {
    std::vector<float> elements;
    uint64_t rows;
    uint64_t columns;
    int64_t leading;
    cublasOperation_t operation = CUBLAS_OP_N;
  };

  // [1 3 5; 2 4 6] times [1 0; 0 1; 1 1], into a C of tens that has a spare row.
  struct Product {
    Operand a = {{1, 2, 3, 4, 5, 6}, 2, 3, 2};
    Operand b = {{1, 0, 1, 0, 1, 1}, 3, 2, 3};
    float alpha = 1;
    float beta = 0;
    std::vector<float> bias;
    int32_t count = 1;
    uint64_t shift = 0;  // Of A, in bytes.
    uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_NONE;
  };

  std::vector<float> Result() const { return Download(c_, 5); }

  cublasStatus_t Multiply(const Product& p) {
    c_ = Upload(std::vector<float>(5, 10));
    cublasLtMatmulDesc_t operation = nullptr;
    cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    const auto set = [&](cublasLtMatmulDescAttributes_t name, auto value) {
      cublasLtMatmulDescSetAttribute(operation, name, &value, sizeof(value));
    };
    set(CUBLASLT_MATMUL_DESC_TRANSA, p.a.operation);
    set(CUBLASLT_MATMUL_DESC_TRANSB, p.b.operation);
    if (!p.bias.empty()) {
      set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU_BIAS);
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, Upload(p.bias));
    }
    std::vector<cublasLtMatrixLayout_t> layouts;
    for (const Operand& x : {p.a, p.b, Operand{{}, 2, 2, 3}}) {
      cublasLtMatrixLayoutCreate(&layouts.emplace_back(), CUDA_R_32F, x.rows, x.columns, x.leading);
      cublasLtMatrixLayoutSetAttribute(layouts.back(), CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &p.count,
                                       4);
    }
    cublasLtMatmulPreference_t preference = nullptr;
    cublasLtMatmulPreferenceCreate(&preference);
    cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                         &p.reductions, 4);
    cublasLtMatmulHeuristicResult_t found = {};
    int count = 0;
    cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(nullptr, operation, layouts[0], layouts[1], layouts[2],
                                       layouts[2], preference, 1, &found, &count);
    if (status == CUBLAS_STATUS_SUCCESS) {
      status = cublasLtMatmul(nullptr, operation, &p.alpha, Pointer(Upload(p.a.elements) + p.shift),
                              layouts[0], Pointer(Upload(p.b.elements)), layouts[1], &p.beta,
                              Pointer(c_), layouts[2], Pointer(c_), layouts[2], &found.algo,
                              nullptr, 0, stream());
    }
    cublasLtMatmulPreferenceDestroy(preference);
    std::ranges::for_each(layouts, cublasLtMatrixLayoutDestroy);
    cublasLtMatmulDescDestroy(operation);
    return status;
  }

 private:
  CUdeviceptr c_ = 0;
};

TEST_F(StandinBlas, MatricesAreColumnMajor) {
  ASSERT_EQ(Multiply({}), CUBLAS_STATUS_SUCCESS);
  EXPECT_THAT(Result(), ElementsAre(6, 8, 10, 8, 10));
}

TEST_F(StandinBlas, TransposesLeadingDimensionsAndScalarsApply) {
  ASSERT_EQ(Multiply({.a = {{1, 3, 5, NAN, 2, 4, 6}, 3, 2, 4, CUBLAS_OP_T},
                      .b = {{1, 0, 0, 1, 1, 1}, 2, 3, 2, CUBLAS_OP_T},
                      .alpha = 2,
                      .beta = -1}),
            CUBLAS_STATUS_SUCCESS);
  EXPECT_THAT(Result(), ElementsAre(2, 6, 10, 6, 10));
}

TEST_F(StandinBlas, ABiasGoesDownEachColumnAfterCAndBeforeTheRelu) {
  ASSERT_EQ(Multiply({.beta = 1, .bias = {-17, 100}}), CUBLAS_STATUS_SUCCESS);
  EXPECT_THAT(Result(), ElementsAre(0, 118, 10, 1, 120));
}

TEST_F(StandinBlas, WrongMatMulsAreRefused) {
  EXPECT_EQ(Multiply({.b = {{1, 0, 1, 0, 1, 1}, 3, 2, 2}}), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(Multiply({.b = {{1, 0, 1, 0, 1, 1}, 2, 3, 2}}), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(Multiply({.a = {{1, 2, 3, 4, 5, 6}, 2, 3, 3}}), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(Multiply({.bias = {1}}), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(Multiply({.count = 2}), CUBLAS_STATUS_NOT_SUPPORTED);
  EXPECT_EQ(Multiply({.a = {{0, 1, 2, 3, 4, 5, 6}, 2, 3, 2}, .shift = 4}),
            CUBLAS_STATUS_NOT_SUPPORTED);
  EXPECT_EQ(Multiply({.reductions = CUBLASLT_REDUCTION_SCHEME_MASK}), CUBLAS_STATUS_NOT_SUPPORTED);
  EXPECT_THAT(Result(), Each(10));
}

}  // namespace
}  // namespace gconv::test
