// What a steady call does: its graph, and how that fares when memory moves or a capture fails.

#include <memory>
#include <string>
#include <thread>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "backends/cuda/cuda_backend.h"
#include "backends/cuda/driver/device.h"
#include "base/elements.h"
#include "base/profiler.h"
#include "prim/compute.h"
#include "prim/elementwise.h"
#include "prim/layout.h"
#include "setting.h"
#include "standin/context.h"
#include "tests/backends/cases.h"
#include "tests/support/errors.h"

namespace gconv::test {
namespace {

using prim::expr::Value;
using standin::Counters;
using standin::ReadCounters;
using testing::Each;
using testing::ElementsAre;

// Multiplies a square matrix by itself, adds 1.5 and rounds down. It has an arena, and cannot
// fault.
class Square {
 public:
  Square(schedule::Backend& backend, int64_t size) : backend_(backend), size_(size) {
    prim::expr::Builder builder;
    const Value x = builder.Input({kF32, {size, size}});
    builder.SetLabel("the product");
    const Value product = MatMul(x, x);
    builder.SetLabel("the rest");
    const Value result = prim::expr::Apply(prim::ElementwiseOp::kFloor, {product + 1.5});
    executable_ = backend.Compile(schedule::MakeSchedule(builder.Finish(std::vector{result})));
  }

  schedule::Memory Filled(double value) const {
    return backend_.Upload(MakeArray(kF32, {size_, size_}, std::vector(size_ * size_, value)).data);
  }

  schedule::Memory Run(const schedule::Memory& input) const {
    return executable_->Run({&input, 1})[0];
  }

  std::vector<double> Read(const schedule::Memory& result) const {
    return ToVector<double>(
        {kF32, {size_, size_}, backend_.Download(result, size_ * size_ * sizeof(float))});
  }

  void Check(double value, int times = 1) const {
    for (int i = 0; i < times; ++i) {
      EXPECT_THAT(Read(Run(Filled(value))), Each(value * value * static_cast<double>(size_) + 1));
    }
  }

 private:
  schedule::Backend& backend_;
  int64_t size_;
  std::unique_ptr<schedule::Executable> executable_;
};

class CudaGraph : public testing::Test {
 protected:
  void TearDown() override {
    backend.reset();
    EXPECT_EQ(Since(&Counters::graphs), 0);
    EXPECT_EQ(Since(&Counters::leaks), 0);
  }

  void Restart() {
    const int64_t graphs = start.graphs;
    start = ReadCounters();
    start.graphs = graphs;
  }
  int64_t Since(int64_t Counters::* counter) const {
    return ReadCounters().*counter - start.*counter;
  }

  Counters start = ReadCounters();
  Setting rows = {"GCONV_CUDA_MAT_VEC_ROWS", 0};
  Setting tiny = {"GCONV_CUDA_TINY_MATMUL", 0};
  std::unique_ptr<schedule::Backend> backend = cuda::MakeBackend(0, {.capture = true});
};

TEST_F(CudaGraph, ASteadyCallIsOneLaunchThatNeitherAllocatesNorWaits) {
  const Square square(*backend, 4);
  square.Check(1);
  EXPECT_EQ(Since(&Counters::captures), 0);
  square.Check(2);

  const schedule::Memory input = square.Filled(3);
  Restart();
  const schedule::Memory result = square.Run(input);
  EXPECT_EQ(Since(&Counters::graph_launches), 1);
  EXPECT_EQ(Since(&Counters::plain_calls), 0);
  EXPECT_EQ(Since(&Counters::captures), 0);
  EXPECT_EQ(Since(&Counters::allocations), 0);
  EXPECT_EQ(Since(&Counters::synchronisations), 0);
  EXPECT_THAT(square.Read(result), Each(37));
  EXPECT_EQ(Since(&Counters::calls), 2);
}

TEST_F(CudaGraph, WhatStaysIsReadWhereItLiesAndWhatMovesIsCopied) {
  const Square square(*backend, 4);
  const std::vector inputs = {square.Filled(1), square.Filled(2)};
  const auto run = [&](size_t input, int times) {
    for (int i = 0; i < times; ++i) {
      EXPECT_THAT(square.Read(square.Run(inputs[input])), Each(input == 0 ? 5 : 17));
    }
  };
  run(0, 4);
  EXPECT_EQ(Since(&Counters::bytes_copied), 0);
  for (size_t i = 1; i <= 10; ++i) {
    run(i % 2, 1);
  }
  EXPECT_EQ(Since(&Counters::bytes_copied), 10 * 64);
  EXPECT_EQ(Since(&Counters::captures), 2);
  run(0, 20);
  Restart();
  run(0, 4);
  EXPECT_EQ(Since(&Counters::bytes_copied), 0);
  EXPECT_EQ(Since(&Counters::graph_launches), 4);
}

TEST_F(CudaGraph, UnlessAskedNothingIsCapturedAndOwnKernelsAreStillOneLaunch) {
  backend = cuda::MakeBackend(0);
  Square(*backend, 4).Check(1, 3);
  EXPECT_EQ(Since(&Counters::graph_launches), 0);
  const Setting own("GCONV_CUDA_MAT_VEC_ROWS", 8);
  Square(*backend, 4).Check(1, 3);
  EXPECT_EQ(Since(&Counters::graph_launches), 2);
  EXPECT_EQ(Since(&Counters::captures), 0);
}

TEST_F(CudaGraph, AnotherLibrarysCaptureIsNeitherSpoiledNorJoined) {
  const cuda::Device other(0);
  const auto in_context = [&](const auto& call) {
    const cuda::Device::Scope scope(other);
    EXPECT_EQ(call(), CUDA_SUCCESS);
  };
  in_context([&] { return cuStreamBeginCapture(other.stream(), CU_STREAM_CAPTURE_MODE_GLOBAL); });
  const auto own = cuda::MakeBackend(0);
  const Square square(*own, 4);
  square.Check(1, 3);
  EXPECT_TRUE(Fails(ErrorCode::kUnsupported, "Call it outside the capture",
                    [&] { own->Import({0, square.Filled(1), 64, other.stream()}); }));
  CUgraph graph = nullptr;
  in_context([&] { return cuStreamEndCapture(other.stream(), &graph); });
  cuGraphDestroy(graph);
}

TEST_F(CudaGraph, ResultsSurviveLaterCallsOfAnyPlan) {
  const Square large(*backend, 8);
  const Square small(*backend, 4);
  const std::vector inputs = {large.Filled(1), small.Filled(2), large.Filled(3), small.Filled(4)};
  std::vector<schedule::Memory> results(2 * inputs.size());
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = (i % 2 == 0 ? large : small).Run(inputs[i % inputs.size()]);
  }
  for (const size_t first : {0, 4}) {
    EXPECT_THAT(large.Read(results[first]), Each(9));
    EXPECT_THAT(small.Read(results[first + 1]), Each(17));
    EXPECT_THAT(large.Read(results[first + 2]), Each(73));
    EXPECT_THAT(small.Read(results[first + 3]), Each(65));
  }
  EXPECT_EQ(Since(&Counters::graph_launches), 6);
}

TEST_F(CudaGraph, ItIsCapturedAgainWhenSharedMemoryGrows) {
  const Square small(*backend, 4);
  const Square large(*backend, 64);
  small.Check(1, 2);
  large.Check(2);  // Moves the arena.
  small.Check(3);
  EXPECT_EQ(Since(&Counters::captures), 2);
  large.Check(4);  // Moves the staging memory.
  small.Check(5, 2);
  large.Check(6);
  EXPECT_EQ(Since(&Counters::captures), 4);
}

TEST_F(CudaGraph, AFailedCaptureGivesPlainLaunchesAndIsTriedAgain) {
  const Square square(*backend, 4);
  {
    const Setting capture("CUDA_STANDIN_CAN_CAPTURE", 0);
    square.Check(2, 2);
  }
  EXPECT_EQ(Since(&Counters::graph_launches), 0);
  square.Check(3);
  EXPECT_EQ(Since(&Counters::graph_launches), 1);
}

TEST_F(CudaGraph, ACaptureThatKeepsFailingIsGivenUp) {
  const Square square(*backend, 4);
  {
    const Setting capture("CUDA_STANDIN_CAN_CAPTURE", 0);
    square.Check(2, 4);
  }
  square.Check(3);
  EXPECT_EQ(Since(&Counters::graph_launches), 0);
}

TEST_F(CudaGraph, WithNoRoomForTheCopiesItLaunchesPlainly) {
  const Square square(*backend, 512);
  const std::vector inputs = {square.Filled(1), square.Filled(2)};
  square.Run(inputs[0]);
  const Setting memory("CUDA_STANDIN_MEMORY_MIB",
                       static_cast<int>(ReadCounters().bytes_in_use >> 20));
  EXPECT_THAT(square.Read(square.Run(inputs[1])), Each(2049));
  EXPECT_EQ(Since(&Counters::graph_launches), 0);
}

TEST_F(CudaGraph, AnotherPlanRunningOutOfMemoryLeavesItUsable) {
  const Square small(*backend, 4);
  const Square large(*backend, 512);
  small.Check(1, 2);
  const schedule::Memory input = large.Filled(1);
  {
    // There is room for the result, but not for the arena, whose old block has gone by then.
    const Setting memory("CUDA_STANDIN_MEMORY_MIB",
                         static_cast<int>(ReadCounters().bytes_in_use >> 20) + 2);
    EXPECT_TRUE(Fails(ErrorCode::kDevice, "out of memory", [&] { large.Run(input); }));
  }
  small.Check(2);
  EXPECT_EQ(Since(&Counters::graph_launches), 2);
}

TEST_F(CudaGraph, AFaultInAGraphIsReportedAndTheNextLaunchIsClean) {
  prim::expr::Builder builder;
  const Value data = builder.Input({kI64, {2}});
  const Value taken = Take(data, builder.Input({kI64, {2}}), 0);
  const auto executable =
      backend->Compile(schedule::MakeSchedule(builder.Finish(std::vector{taken})));
  const auto run = [&](const std::vector<int64_t>& indices) {
    const std::vector inputs = {backend->Upload(MakeArray<int64_t>(kI64, {2}, {5, 6}).data),
                                backend->Upload(MakeArray(kI64, {2}, indices).data)};
    return ToVector<int64_t>({kI64, {2}, backend->Download(executable->Run(inputs)[0], 16)});
  };
  EXPECT_THAT(run({0, 1}), ElementsAre(5, 6));
  EXPECT_THAT(run({1, 1}), ElementsAre(6, 6));
  EXPECT_TRUE(Fails(ErrorCode::kInvalidInput, "index 2 is out of range", [&] { run({0, 2}); }));
  EXPECT_TRUE(Fails(ErrorCode::kInvalidInput, "index -7 is out of range", [&] { run({-7, 0}); }));
  EXPECT_THAT(run({1, 0}), ElementsAre(6, 5));
  EXPECT_EQ(Since(&Counters::graph_launches), 4);
}

TEST_F(CudaGraph, BackendsCaptureSideBySide) {
  const auto work = [](double value) {
    const auto own = cuda::MakeBackend(0, {.capture = true});
    for (int64_t size = 1; size <= 10; ++size) {
      Square(*own, size).Check(value, 3);
    }
  };
  std::thread other(work, 2);
  work(3);
  other.join();
  EXPECT_EQ(Since(&Counters::graph_launches), 2 * 10 * 2);
}

TEST_F(CudaGraph, TracingTimesEachStepOfEachCall) {
  const Square square(*backend, 64);
  square.Check(1, 2);
  StartProfiling();
  square.Check(2, 2);
  std::vector<std::string> names;
  double end = 0;
  for (const ProfileEvent& event : StopProfiling()) {
    if (event.category == "step") {
      names.push_back(event.name);
      EXPECT_GT(event.duration_us, 0);
      EXPECT_GE(event.start_us, end - 0.01);
      end = event.start_us + event.duration_us;
    }
  }
  EXPECT_THAT(names, ElementsAre("the product", "the rest", "the product", "the rest"));
}

}  // namespace
}  // namespace gconv::test
