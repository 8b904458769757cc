#include <array>
#include <cmath>
#include <functional>
#include <memory>
#include <numeric>
#include <set>
#include <thread>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "backends/cuda/command.h"
#include "backends/cuda/cuda_backend.h"
#include "backends/cuda/driver/compiler.h"
#include "backends/cuda/epilogue.h"
#include "base/elements.h"
#include "base/error.h"
#include "prim/compute.h"
#include "prim/elementwise.h"
#include "prim/interpreter.h"
#include "prim/layout.h"
#include "setting.h"
#include "standin/context.h"
#include "tests/backends/cases.h"
#include "tests/support/errors.h"

namespace gconv::test {
namespace {

using prim::expr::Builder;
using prim::expr::Value;
using standin::ReadCounters;
using testing::ElementsAre;
using Values = std::vector<Value>;

schedule::Schedule ScheduleOf(const std::function<Value(Builder&)>& build) {
  Builder builder;
  return schedule::MakeSchedule(builder.Finish(Values{build(builder)}));
}

Storage Zeros(size_t size) {
  return Storage::Copy(std::vector<std::byte>(size));
}

TEST(CudaStart, AnOldDriverIsRefused) {
  const Setting version("CUDA_STANDIN_DRIVER_VERSION", 11080);
  EXPECT_TRUE(Fails(ErrorCode::kDevice, "supports CUDA 11.8, and gconv needs 12. Install",
                    [] { cuda::MakeBackend(0); }));
}

TEST(CudaStart, AMachineWithoutAGpuIsRefused) {
  const Setting device("CUDA_STANDIN_DEVICES", 0);
  EXPECT_TRUE(Fails(ErrorCode::kDevice, "Check that nvidia-smi", [] { cuda::MakeBackend(0); }));
}

TEST(CudaStart, AWrongDeviceNumberIsRefused) {
  EXPECT_TRUE(Fails(ErrorCode::kDevice, "no device cuda:1: the driver sees 1",
                    [] { cuda::MakeBackend(1); }));
  EXPECT_TRUE(Fails(ErrorCode::kDevice, "no device cuda:-1", [] { cuda::MakeBackend(-1); }));
}

const Case kIncrement = {"Increment", [](Sketch& s) { return Values{s.Input({5}) + 1}; }};

TEST(CudaStart, EachArchitectureGetsACubinThatRunsOnIt) {
  // NVRTC knows no sm_95, which must take the cubin for sm_90.
  for (const int architecture : {75, 80, 89, 95, 100, 120}) {
    const Setting setting("CUDA_STANDIN_ARCHITECTURE", architecture);
    CheckCase(*cuda::MakeBackend(0), kIncrement);
  }
}

TEST(CudaStart, AnArchitectureThatNvrtcLacksIsRefused) {
  const auto run = [](int architecture) {
    const Setting setting("CUDA_STANDIN_ARCHITECTURE", architecture);
    CheckCase(*cuda::MakeBackend(0), kIncrement);
  };
  EXPECT_TRUE(Fails(ErrorCode::kDevice, "Use a newer GPU", [&] { run(61); }));
  EXPECT_TRUE(Fails(ErrorCode::kDevice, "Install a newer", [&] { run(200); }));
}

TEST(CudaStart, ADriverForCuda12TakesNoLaterLibrary) {
  EXPECT_THAT(cuda::UsableNames("libnvrtc"), ElementsAre("libnvrtc.so.13", "libnvrtc.so.12"));
  const Setting version("CUDA_STANDIN_DRIVER_VERSION", 12020);
  EXPECT_THAT(cuda::UsableNames("libnvrtc"), ElementsAre("libnvrtc.so.12"));
}

TEST(CudaCompiler, AFailureCarriesTheLog) {
  EXPECT_TRUE(Fails(ErrorCode::kDevice, "\"missing\" is undefined",
                    [] { cuda::CompileCubin("__device__ int x = missing;", 90); }));
}

class Cuda : public testing::Test {
 protected:
  void TearDown() override {
    backend_.reset();
    // Each library's handle keeps the context.
    EXPECT_EQ(ReadCounters().context_references, ReadCounters().handles);
    EXPECT_EQ(ReadCounters().bytes_in_use, start_.bytes_in_use);
    EXPECT_EQ(ReadCounters().leaks, start_.leaks);
  }

  schedule::Backend& backend() { return *backend_; }
  void DestroyBackend() { backend_.reset(); }

  schedule::Memory Upload(const std::vector<int64_t>& values) {
    return backend_->Upload(MakeArray(kI64, {std::ssize(values)}, values).data);
  }

  std::vector<int64_t> Download(const schedule::Memory& memory, int64_t count) {
    return ToVector<int64_t>({kI64, {count}, backend_->Download(memory, count * sizeof(int64_t))});
  }

  // Casts must agree to the bit, which the table's tolerances do not ask.
  void ExpectExactCast(const Array& input, DType dtype) {
    Builder builder;
    const Value x = builder.Input({input.dtype, input.shape});
    const prim::Graph graph = builder.Finish(Values{Cast(x, dtype)});
    const Array expected = Interpret(graph, std::vector{input})[0];
    const auto outputs = backend_->Compile(schedule::MakeSchedule(graph))
                             ->Run(std::vector{backend_->Upload(input.data)});
    const auto wanted = ToVector<double>(expected);
    const auto got = ToVector<double>(
        {dtype, input.shape, backend_->Download(outputs[0], expected.data.size())});
    for (size_t i = 0; i < wanted.size(); ++i) {
      ASSERT_TRUE(std::isnan(wanted[i])
                      ? std::isnan(got[i])
                      : got[i] == wanted[i] && std::signbit(got[i]) == std::signbit(wanted[i]))
          << "element " << i << " is " << got[i] << ", not " << wanted[i];
    }
  }

 private:
  standin::Counters start_ = ReadCounters();
  std::unique_ptr<schedule::Backend> backend_ = cuda::MakeBackend(0);
};

TEST_F(Cuda, EveryShortFloatWidensAndEveryTieRoundsExactly) {
  std::vector<int64_t> patterns(1 << 16);
  std::iota(patterns.begin(), patterns.end(), 0);
  const Shape shape = {std::ssize(patterns)};
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    const Array all = {dtype, shape, MakeArray(DType::kUInt16, shape, patterns).data};
    ExpectExactCast(all, kF32);

    const std::vector<double> values = ToVector<double>(all);
    std::vector<double> near_ties = {65519.999, 65520, 1e300, -1e300, 1e-300, 0x1.ffp127};
    for (size_t i = 0; i + 1 < values.size(); ++i) {
      const double tie = (values[i] + values[i + 1]) / 2;
      near_ties.insert(near_ties.end(), {values[i], tie, tie * (1 + 1e-12), tie * (1 - 1e-12)});
    }
    ExpectExactCast(MakeArray(DType::kFloat64, {std::ssize(near_ties)}, near_ties), dtype);
  }
}

TEST_F(Cuda, AnyByteButZeroIsTrue) {
  const Array bytes = MakeArray<int64_t>(DType::kUInt8, {4}, {0, 1, 2, 255});
  ExpectExactCast({DType::kBool, bytes.shape, bytes.data}, kF32);
}

TEST_F(Cuda, ANewShapeCompilesNothing) {
  const Setting tiny("GCONV_CUDA_TINY_MATMUL", 0);
  const auto check = [&](int64_t batch, int64_t length) {
    CheckCase(backend(),
              {"", [=](Sketch& s) {
                 const Value table = s.Input({length + 2, 8});
                 const Value x = Take(table, s.Input({batch, length}, kI64, 0, 3), 0);
                 const Value scaled = x * s.Input({length, 1}) / static_cast<double>(length);
                 const Value flat = Reshape(x, {x.count()});
                 return Values{Softmax(MatMul(scaled, Permute(x, {0, 2, 1})), 2, false),
                               Reduce(flat, prim::Reduction::kMax, std::array<size_t, 1>{}),
                               ArgSort(flat, 0, false)};
               }});
  };
  check(2, 5);
  const int64_t modules = ReadCounters().modules_loaded;
  check(3, 9);
  check(11, 200);
  EXPECT_EQ(ReadCounters().modules_loaded, modules);
}

// Otherwise stored kernels would not be enough.
TEST(CudaSources, EveryKernelThatIsLoadedWasListed) {
  for (const Case& test_case : BackendCases()) {
    if (test_case.name.find("Maps_") != std::string::npos) {
      continue;  // They are many, and all alike.
    }
    Sketch sketch;
    const schedule::Schedule schedule = schedule::MakeSchedule(
        sketch.builder().Finish(test_case.build(sketch)), {.takes_epilogue = cuda::TakesEpilogue});
    const Setting cudnn("CUDA_STANDIN_CUDNN_PLANS", 0);
    const Setting blas("CUDA_STANDIN_BLAS_ALGORITHMS", 0);
    const cuda::Sources listed = cuda::SourcesOf(schedule) + cuda::SparesOf(schedule);
    const int64_t before = ReadCounters().modules_loaded;
    cuda::MakeBackend(0)->Compile(schedule);
    EXPECT_EQ(ReadCounters().modules_loaded - before, std::set(listed.begin(), listed.end()).size())
        << test_case;
  }
}

TEST_F(Cuda, ExecutablesShareAConstantUntilTheLastIsGone) {
  const Array weight = {kF32, {kMebibyte / 4}, Zeros(kMebibyte)};
  const auto compile = [&] {
    return backend().Compile(
        ScheduleOf([&](Builder& b) { return b.Input({kF32, weight.shape}) + b.Constant(weight); }));
  };
  const standin::Counters before = ReadCounters();
  auto first = compile();
  auto second = compile();
  EXPECT_EQ(ReadCounters().bytes_uploaded - before.bytes_uploaded, kMebibyte);
  first.reset();
  EXPECT_EQ(ReadCounters().bytes_in_use - before.bytes_in_use, kMebibyte);
  second.reset();
  EXPECT_EQ(ReadCounters().bytes_in_use, before.bytes_in_use);
}

TEST_F(Cuda, AConstantThatTheDeviceComputedStaysThere) {
  const Array weight = {kI64, {3}, backend().AsConstant(Upload({1, 2, 3}), 24)};
  const schedule::Memory input = Upload({10, 20, 30});
  const standin::Counters before = ReadCounters();
  const auto executable = backend().Compile(
      ScheduleOf([&](Builder& b) { return b.Input({kI64, {3}}) + b.Constant(weight); }));
  EXPECT_EQ(ReadCounters().bytes_downloaded, before.bytes_downloaded);
  EXPECT_EQ(ReadCounters().bytes_uploaded, before.bytes_uploaded);
  EXPECT_THAT(Download(executable->Run({&input, 1})[0], 3), ElementsAre(11, 22, 33));
  EXPECT_THAT(ToVector<int64_t>(weight), ElementsAre(1, 2, 3));
}

TEST_F(Cuda, ADamagedConstantKeepsItsOwnError) {
  const Storage damaged =
      Storage::Lazy(kMebibyte, []() -> Storage { Fail(ErrorCode::kBadFile, "it is damaged"); });
  const Array weight = {kF32, {kMebibyte / 4}, damaged};
  const schedule::Schedule schedule =
      ScheduleOf([&](Builder& b) { return b.Input({kF32, weight.shape}) + b.Constant(weight); });
  EXPECT_TRUE(Fails(ErrorCode::kBadFile, "it is damaged", [&] { backend().Compile(schedule); }));
}

TEST(CudaMatMul, Tf32IsUsedOnlyOnRequest) {
  constexpr double kBeyondTf32 = 1 + 0x1p-12;
  const auto run = [&](const cuda::Options& options) {
    const auto backend = cuda::MakeBackend(0, options);
    const auto executable = backend->Compile(ScheduleOf([](Builder& b) {
      const Value ones = b.Constant(MakeArray(kF32, {64, 64}, std::vector(4096, 1.0)));
      return MatMul(b.Input({kF32, {64, 64}}), ones);
    }));
    const Array x = MakeArray(kF32, {4096}, std::vector(4096, kBeyondTf32));
    const auto outputs = executable->Run(std::vector{backend->Upload(x.data)});
    return ToVector<double>({kF32, {2}, backend->Download(outputs[0], 8)});
  };
  EXPECT_THAT(run({}), testing::Each(64 * kBeyondTf32));
  EXPECT_THAT(run({.tf32_convolutions = true}), testing::Each(64 * kBeyondTf32));
  EXPECT_THAT(run({.tf32_matmuls = true}), testing::Each(64));
}

TEST_F(Cuda, ALargeConvolutionIsUnfoldedInBands) {
  const Setting cudnn("CUDA_STANDIN_CUDNN_PLANS", 0);
  const int64_t before = ReadCounters().bytes_in_use;
  // Unfolded whole, the input would take 78 MiB.
  CheckCase(backend(), {"", [](Sketch& s) {
                          const prim::SlidingWindow window = {{512}, {1}, {1}, {255}, {256}};
                          return Values{Conv(s.Input({2, 2, 5000}, DType::kFloat64),
                                             s.Weight({2, 1, 512}, DType::kFloat64), window, 2)};
                        }});
  EXPECT_LT(ReadCounters().bytes_in_use - before, 64 * kMebibyte);
}

TEST_F(Cuda, TheEarliestFaultIsReportedAndTheNextRunIsClean) {
  const auto executable = backend().Compile(ScheduleOf([](Builder& b) {
    const Value data = b.Input({kI64, {2}});
    const Value indices = b.Input({kI64, {2}});
    b.SetLabel("the lookup");
    const Value taken = Take(data, indices, 0);
    b.SetLabel("the division");
    return data / taken;
  }));
  const auto run = [&](const std::vector<int64_t>& data, const std::vector<int64_t>& indices) {
    return Download(executable->Run(std::vector{Upload(data), Upload(indices)})[0], 2);
  };
  EXPECT_TRUE(Fails(ErrorCode::kInvalidInput, "the lookup: index -3 is out of range",
                    [&] { run({0, 0}, {0, -3}); }));
  EXPECT_TRUE(Fails(ErrorCode::kInvalidInput, "the division: integer division by zero",
                    [&] { run({0, 6}, {1, 0}); }));
  EXPECT_THAT(run({2, 6}, {0, -2}), ElementsAre(1, 3));
}

TEST_F(Cuda, RunningOutOfMemoryLeavesTheBackendUsable) {
  const auto executable = backend().Compile(ScheduleOf([](Builder& b) {
    const Value x = b.Input({kF32, {1024, 1}});
    return MatMul(MatMul(x, Permute(x, {1, 0})), x);
  }));
  const std::vector inputs = {
      backend().Upload(MakeArray(kF32, {1024}, std::vector(1024, 1.0)).data)};
  {
    const Setting memory("CUDA_STANDIN_MEMORY_MIB", 2);
    EXPECT_TRUE(Fails(ErrorCode::kDevice, "cuda:0 is out of memory: 4.0 MiB more are needed",
                      [&] { executable->Run(inputs); }));
  }
  const Storage result = backend().Download(executable->Run(inputs)[0], 4096);
  EXPECT_THAT(ToVector<double>({kF32, {1024}, result}), testing::Each(1024));
}

TEST_F(Cuda, IdleMemoryIsGivenUpBeforeRunningOut) {
  const Setting memory("CUDA_STANDIN_MEMORY_MIB", 4);
  backend().Upload(Zeros(3 * kMebibyte));
  const schedule::Memory held = backend().Upload(Zeros(2 * kMebibyte));
  EXPECT_TRUE(
      Fails(ErrorCode::kDevice, "out of memory", [&] { backend().Upload(Zeros(3 * kMebibyte)); }));
}

TEST_F(Cuda, AnyThreadMayCallAndNoneIsLeftInTheContext) {
  schedule::Memory memory;
  std::thread([&] { memory = Upload({1, 2, 3}); }).join();
  EXPECT_THAT(Download(memory, 3), ElementsAre(1, 2, 3));
  EXPECT_EQ(cuCtxPopCurrent(nullptr), CUDA_ERROR_INVALID_CONTEXT);
}

TEST_F(Cuda, MemoryOutlivesTheBackendAndIsReleasedOnAnyThread) {
  schedule::Memory memory = Upload({1, 2, 3});
  DestroyBackend();
  EXPECT_EQ(ReadCounters().bytes_in_use, 24);
  std::thread([&] { memory.reset(); }).join();
}

TEST_F(Cuda, ADtypeThatIsOnlyStoredIsRefused) {
  schedule::Schedule schedule = ScheduleOf([](Builder& b) {
    b.SetLabel("the lookup");
    return Take(b.Input({DType::kUInt8, {4}}), b.Input({kI64, {2}}), 0);
  });
  schedule.steps.back().output.dtype = DType::kInt4;
  EXPECT_TRUE(Fails(ErrorCode::kUnsupported, "the lookup: the CUDA backend cannot compute with i4",
                    [&] { backend().Compile(schedule); }));
}

}  // namespace
}  // namespace gconv::test
