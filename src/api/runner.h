#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/bundle.h"
#include "gconv/gconv.h"
#include "ir/guards.h"
#include "ir/module.h"
#include "runtime/program.h"

namespace gconv {

namespace cuda {
class Backend;
}

// A module as ONNX. Its inputs start with those of the original, and its results end with the new
// values of the inputs at the positions in `written`.
struct Runnable {
  explicit Runnable(const Module& original, bool has_f16 = true);

  Module source;
  std::shared_ptr<const ir::Module> module;
  std::vector<size_t> written;
};

// Does what Session::Run promises, on a given backend and for one thread at a time.
class Runner {
 public:
  Runner(Runnable runnable, std::unique_ptr<schedule::Backend> backend);

  NamedTensors Run(const NamedTensors& inputs);

  // A call whose results are never fetched.
  void Rehearse(const NamedTensors& inputs);

  // Copies of the buffers that calls have written, and the way to give them to a new runner.
  NamedTensors WrittenBuffers();
  void RestoreBuffers(const NamedTensors& buffers);

 private:
  runtime::Slots Bind(const NamedTensors& inputs, bool on_gpu);
  runtime::Slot Import(const Bundle& input, bool on_gpu);
  NamedTensors Collect(std::vector<runtime::Slot> results, bool on_gpu);
  Bundle Output(size_t position, runtime::Slot result, bool on_gpu);
  Tensor Take(runtime::Slot result, bool on_gpu);
  Tensor Export(runtime::Slot result);

  Runnable runnable_;
  const ir::Function& method_;
  std::optional<ir::Guards> guards_;  // An ONNX model has none: its symbolic sizes are any text.
  std::vector<std::string> output_names_;
  std::unique_ptr<schedule::Backend> backend_;
  cuda::Backend* gpu_;  // The backend, or null if it is another.
  runtime::Program program_;
  runtime::Slots carried_;  // For each input of the program, the buffer that earlier calls wrote.
};

}  // namespace gconv
