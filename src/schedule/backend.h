#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "base/storage.h"
#include "schedule/schedule.h"

namespace gconv::schedule {

// An address on a backend's device, aligned for any dtype. It is released with its last owner, on
// any thread, and perhaps after the backend is gone. Once it holds a tensor, it is written only as
// a schedule's state.
using Memory = std::shared_ptr<const void>;

// A schedule made ready for one backend, which must outlive it.
class Executable {
 public:
  virtual ~Executable() = default;

  // Takes row-major inputs, of which the empty ones are null, and returns outputs that belong to
  // the caller. A runtime error, such as an out-of-range index, is thrown with the step's label in
  // front of prim::ThrowRuntimeError's message. The executable can run again afterwards.
  virtual std::vector<Memory> Run(std::span<const Memory> inputs) = 0;

  // After Run has thrown, whether it may have left part of the state written.
  virtual bool wrote_state() const = 0;
};

// A device that runs schedules. Calls on a backend and its executables may come from any thread,
// but only from one at a time. A failure of the device throws kDevice.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Preferences preferences() const { return {}; }
  // As prim::Supports describes.
  virtual bool Supports(const prim::Op& op, std::span<const DType> operands) const = 0;

  // Neither of these is called for zero bytes.
  virtual Memory Upload(const Storage& bytes) = 0;
  virtual Storage Download(const Memory& memory, size_t size) = 0;

  // As Upload, given the last owner of memory that holds `before`. It may send just what differs.
  virtual Memory Reupload(const Memory& /*memory*/, Bytes /*before*/, const Storage& bytes) {
    return Upload(bytes);
  }

  // Returns the bytes as a constant for later schedules, which need not pass through the host.
  virtual Storage AsConstant(const Memory& memory, size_t size) { return Download(memory, size); }

  // Throws kUnsupported for a step that the device cannot run. Executables share the device's
  // copy of a constant, which is identified by its Storage::id.
  virtual std::unique_ptr<Executable> Compile(Schedule schedule) = 0;
};

}  // namespace gconv::schedule
