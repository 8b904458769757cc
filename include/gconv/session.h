#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "gconv/module.h"
#include "gconv/tensor.h"

namespace gconv {

struct SessionOptions {
  std::string device = "cpu";  // "cpu", "cuda:N", or "cuda" for this thread's current GPU.
  int threads = 0;             // On the CPU; 0 is one for each core.
  // Run the GPU kernels that the archive holds. They are machine code, which gconv cannot check.
  bool trust_kernels = false;
  // On a GPU, let f32 matmuls and convolutions round their operands to 10 bits of mantissa.
  bool tf32 = false;
  // For debugging. It receives a listing of the "lowered" graph, and then of the "primitives" and
  // the "schedule" of each segment as that is planned. It must not call the session.
  std::function<void(std::string_view stage, std::string_view listing)> print_ir = nullptr;
  // Maps the name of an output to that of the input which it becomes in the next call, as a
  // decoder's present becomes its past. Both leave the call. Such an input starts empty along the
  // axis that grows, or as zeros if none does.
  std::map<std::string, std::string> carry = {};
  // If set, it takes the place of `tf32` for convolutions. PyTorch's default is true.
  std::optional<bool> tf32_convolutions = std::nullopt;
  // On a GPU, replay the calls of cuBLAS and cuDNN as a CUDA graph too. While one is captured, no
  // other thread may synchronise the device.
  bool capture = false;
};

// The GPUs, the driver and the libraries that a session would use, with a remedy for each that is
// missing. It has passed if a session can run on a GPU.
Report DescribeDevices(ReportFormat format = ReportFormat::kText);

// Runs a module on one device. The first call with new input shapes plans for them, and later ones
// reuse the plan. Several threads may call Run, and take turns.
class Session {
 public:
  // Throws kUnsupported, listing every operator that gconv cannot run, or kDevice.
  explicit Session(const Module& module, const SessionOptions& options = {});
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  // Takes inputs in any order, leaving out any that have a default, and returns the outputs in the
  // model's order. They belong to the caller, and outlive later calls and the session. An error
  // leaves the state as it was. If a GPU had already written a buffer in place, later calls throw
  // kInvalidInput until Reset.
  //
  // A sequence "s" is the i64 scalar "s[length]", then the tensors "s[0]", "s[1]" and so on. An
  // optional "o" is the bool scalar "o[present]", then what it holds, named as if that were "o".
  // An input needs its length only if that is 0, and an optional that is left out is empty.
  //
  // If any input is on the session's GPU, so are the outputs. They are complete on return.
  //
  // If a PyTorch model writes an input, its new value follows the outputs, under the input's name.
  // A buffer that it writes keeps its new value for this session's next call.
  NamedTensors Run(const NamedTensors& inputs);

  // Likewise for one of Module::Methods, which all share the buffers. It takes the first variant
  // that the inputs fit. If a model has several, each is prepared, or refused, at its first call.
  NamedTensors Run(std::string_view method, const NamedTensors& inputs);

  // Empties what is carried, and gives each buffer its stored value again. The plans stay.
  void Reset();

 private:
  friend struct Internals;
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace gconv
