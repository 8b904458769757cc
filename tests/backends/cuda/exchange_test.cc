// The public API with tensors on the device. The stand-in defers work until something waits for it,
// so a missing wait shows as NaN, or as the wrong result.

#include <filesystem>
#include <optional>
#include <thread>
#include <vector>

#include <dlpack/dlpack.h>
#include <gmock/gmock.h>

#include "backends/cuda/driver/device.h"
#include "backends/cuda/driver/memory.h"
#include "gconv/gconv.h"
#include "setting.h"
#include "standin/context.h"
#include "tests/support/errors.h"

namespace gconv::test {
namespace {

using standin::ReadCounters;
using testing::IsEmpty;

class CudaExchange : public testing::Test {
 protected:
  // What another library would hand over: the copy to the device is only queued on its stream.
  DLManagedTensorVersioned* Produce(const Tensor& source, size_t offset = 0) {
    const cuda::Device::Scope scope(*other);
    const Bytes bytes = source.bytes();
    const schedule::Block& block =
        blocks.emplace_back(cuda::AllocateOn(other, offset + bytes.size()));
    cuMemcpyHtoDAsync(cuda::AddressOf(block.get()) + offset, bytes.data(), bytes.size(),
                      other->stream());
    DLManagedTensorVersioned* managed = source.ToDLPack();
    managed->dl_tensor.data = block.get();
    managed->dl_tensor.byte_offset = offset;
    managed->dl_tensor.device = {kDLCUDA, 0};
    return managed;
  }

  NamedTensors Given(DLManagedTensorVersioned* managed) const {
    return {{inputs[0].name, Tensor::FromDLPack(managed, other->stream())}};
  }

  Tensor Blank() const {
    const Tensor& input = inputs[0].tensor;
    return {input.dtype(), input.shape(), std::vector<std::byte>(input.bytes().size())};
  }

  const std::filesystem::path folder = GCONV_TESTDATA "/digits";
  const Module module = Module::Load(folder / "model.onnx");
  const NamedTensors inputs = module.LoadInputs(folder / "inputs.safetensors");
  const NamedTensors expected = module.LoadOutputs(folder / "expected.safetensors");
  const std::shared_ptr<const cuda::Device> other = std::make_shared<cuda::Device>(0);
  std::vector<schedule::Block> blocks;
  std::optional<Session> session{std::in_place, module, SessionOptions{.device = "cuda"}};
};

TEST_F(CudaExchange, InputsAreAwaitedAndNothingPassesThroughTheHost) {
  session->Run(inputs);
  for (const size_t offset : {0, 4}) {
    const NamedTensors given = Given(Produce(inputs[0].tensor, offset));
    const standin::Counters before = ReadCounters();
    const NamedTensors outputs = session->Run(given);
    EXPECT_EQ(outputs[0].tensor.device(), "cuda:0");
    EXPECT_EQ(ReadCounters().bytes_uploaded, before.bytes_uploaded);
    // No more than the record of a fault.
    EXPECT_LE(ReadCounters().bytes_downloaded - before.bytes_downloaded, sizeof(cuda::Fault));
    EXPECT_THAT(Compare(outputs, expected), IsEmpty());
  }
}

TEST_F(CudaExchange, ResultsSurviveLaterCallsAndTheSession) {
  const NamedTensors outputs = session->Run(Given(Produce(inputs[0].tensor)));
  for (int call = 0; call < 3; ++call) {
    session->Run(Given(Produce(Blank())));
  }
  session.reset();
  EXPECT_THAT(Compare(outputs, expected), IsEmpty());
}

TEST_F(CudaExchange, AResultIsNotReusedWhileAnotherStreamMayReadIt) {
  const Tensor& wanted = expected[0].tensor;
  std::vector<std::byte> read(wanted.bytes().size());
  DLManagedTensorVersioned* lent =
      session->Run(Given(Produce(inputs[0].tensor)))[0].tensor.ToDLPack(other->stream());
  const cuda::Device::Scope scope(*other);
  cuMemcpyDtoHAsync(read.data(), cuda::AddressOf(lent->dl_tensor.data), read.size(),
                    other->stream());
  lent->deleter(lent);
  session->Run({{inputs[0].name, Blank()}});
  other->Synchronize();
  EXPECT_THAT(Compare({{expected[0].name, {wanted.dtype(), wanted.shape(), read}}}, {expected[0]}),
              IsEmpty());
}

TEST_F(CudaExchange, AStridedInputAndOneOnAnotherGpuAreRefused) {
  DLManagedTensorVersioned* strided = Produce(inputs[0].tensor);
  strided->dl_tensor.strides[strided->dl_tensor.ndim - 1] = 0;
  EXPECT_TRUE(Fails(ErrorCode::kInvalidInput, "Make it contiguous", [&] { Given(strided); }));

  DLManagedTensorVersioned* elsewhere = Produce(inputs[0].tensor);
  elsewhere->dl_tensor.device.device_id = 1;
  EXPECT_TRUE(Fails(ErrorCode::kInvalidInput, "it is on cuda:1, and the session runs on cuda:0",
                    [&] { session->Run(Given(elsewhere)); }));
  EXPECT_THAT(Compare(session->Run(Given(Produce(inputs[0].tensor))), expected), IsEmpty());
}

TEST_F(CudaExchange, ASessionOnTheCpuFetchesItsInputs) {
  const NamedTensors outputs = Session(module).Run(Given(Produce(inputs[0].tensor)));
  EXPECT_EQ(outputs[0].tensor.device(), "cpu");
  EXPECT_THAT(Compare(outputs, expected), IsEmpty());
}

TEST_F(CudaExchange, RunningOutOfMemoryAtTheStartLeavesTheSessionUsable) {
  {
    const Setting memory("CUDA_STANDIN_MEMORY_MIB", 0);
    EXPECT_TRUE(
        Fails(ErrorCode::kDevice, "cuda:0 is out of memory", [&] { session->Run(inputs); }));
  }
  EXPECT_THAT(Compare(session->Run(inputs), expected), IsEmpty());
}

TEST_F(CudaExchange, SessionsShareADeviceFromSeveralThreads) {
  const NamedTensors given = Given(Produce(inputs[0].tensor));
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      Session own(module, {.device = "cuda"});
      for (Session* each : {&own, &*session, &own, &own}) {
        const NamedTensors outputs = each->Run(given);
        each->Run(module.SampleInputs());
        EXPECT_THAT(Compare(outputs, expected), IsEmpty());
      }
    });
  }
}

}  // namespace
}  // namespace gconv::test
