#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/guards.h"
#include "ir/module.h"
#include "runtime/named_value.h"
#include "runtime/program.h"

namespace gconv::runtime {

// A module that has been lowered to ONNX. The lowered inputs start with those of the source, and
// the lowered results end with the new values of the inputs at the positions in `written`.
struct Runnable {
  std::shared_ptr<const ir::Module> source;
  std::shared_ptr<const ir::Module> lowered;
  std::vector<size_t> written;
  trace::Definitions definitions;
};

// By the name of the first entry that has the tensor.
using Buffers = std::map<std::string, Array>;

// Passes the tensors of one call to and from a caller who keeps them on the backend's device.
class DeviceExchange {
 public:
  virtual ~DeviceExchange() = default;

  // The memory of an input that is not empty, or null if that input is on the host.
  virtual schedule::Memory Import(const Array& input) = 0;

  // Gives a result to the caller. The array's bytes are downloaded only if they are asked for.
  virtual Array Export(prim::TensorType type, schedule::Memory memory) = 0;

  // The same bytes, in memory that nothing else refers to.
  virtual schedule::Memory Unshare(schedule::Memory memory, size_t size) = 0;

  // Returns once the results are written.
  virtual void Synchronize() = 0;
};

// Binds a caller's inputs, runs the program, and keeps the buffers that it writes for the next
// call. It does what Session::Run promises, for one thread at a time.
class Runner {
 public:
  Runner(Runnable runnable, std::unique_ptr<schedule::Backend> backend, IrPrinter print_ir = {});

  // Without an exchange, all inputs are read on the host, and the outputs are returned there.
  NamedArrays Run(const NamedArrays& inputs, DeviceExchange* exchange);

  // A call whose results are never fetched.
  void DryRun(const NamedArrays& inputs);

  // Copies out the buffers that calls have written, for another runner of the same state.
  void CopyBuffersTo(Buffers& buffers);
  // Takes those of the buffers that this runner uses.
  void RestoreBuffers(const Buffers& buffers);

 private:
  Slots Bind(const NamedArrays& inputs, DeviceExchange* exchange);
  NamedArrays Collect(std::vector<Slot> results, DeviceExchange* exchange);
  NamedValue Output(size_t position, Slot result, DeviceExchange* exchange);
  Array Take(Slot result, DeviceExchange* exchange);
  const std::string& BufferName(size_t position) const;

  Runnable runnable_;
  const ir::Function& method_;
  std::optional<ir::Guards> guards_;  // An ONNX model has none: its symbolic sizes are any text.
  std::vector<std::string> output_names_;
  std::unique_ptr<schedule::Backend> backend_;
  Program program_;
  Slots state_;  // For each input of the program, the buffer that earlier calls wrote.
};

}  // namespace gconv::runtime
