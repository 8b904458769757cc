#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/guards.h"
#include "ir/module.h"
#include "runtime/cache_growth.h"
#include "runtime/carry.h"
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

// Binds a caller's inputs, runs the program, and leaves what it writes in the state, for the next
// call. It does what Session::Run promises, for one thread at a time.
class Runner {
 public:
  // The backend must outlive it.
  Runner(Runnable runnable, schedule::Backend& backend, const CarryNames& carry = {},
         IrPrinter print_ir = {});

  // Without an exchange, all inputs are read on the host, and the outputs are returned there.
  NamedArrays Run(const NamedArrays& inputs, State& state, DeviceExchange* exchange);

  // A call whose results are never fetched.
  void DryRun(const NamedArrays& inputs, State& state);

 private:
  std::vector<prim::Donation> Donations() const;
  Slots Bind(const NamedArrays& inputs, const State& state, DeviceExchange* exchange);
  // Returns nothing, and changes nothing, if the graph cannot run so.
  std::optional<std::vector<Slot>> RunPadded(Slots& slots, const Padding& padding, State& state);
  std::vector<Slot> RunExactly(Slots& slots, const State& state);
  void Keep(std::vector<Slot>& results, State& state, DeviceExchange* exchange);
  NamedArrays Collect(std::vector<Slot> results, DeviceExchange* exchange);
  NamedValue Output(size_t position, Slot result, DeviceExchange* exchange);
  Array Take(Slot result, DeviceExchange* exchange);
  const std::string& BufferName(size_t position) const;

  Runnable runnable_;
  const ir::Function& method_;
  std::optional<ir::Guards> guards_;  // An ONNX model has none: its symbolic sizes are any text.
  std::vector<std::string> output_names_;
  schedule::Backend& backend_;
  Carry carry_;
  CacheGrowth growth_;
  std::map<size_t, Slot> last_padded_;  // Inputs such as a mask, which a step changes little.
  Program program_;
};

}  // namespace gconv::runtime
