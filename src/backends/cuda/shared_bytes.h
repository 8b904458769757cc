#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "base/storage.h"
#include "schedule/backend.h"

namespace gconv::cuda {

class Device;

// A cudaStream_t of the primary context. Null is the legacy default stream.
using Stream = void*;

// Bytes on a GPU that pass between gconv and another library.
struct SharedBytes {
  int device = 0;
  schedule::Memory memory;  // Of any alignment.
  size_t size = 0;
  std::optional<Stream> writer;         // Work that is queued on it may still write the bytes.
  std::shared_ptr<const Device> owner;  // Null if they are not gconv's.
};

Storage Download(const SharedBytes& bytes);

// Returns the memory, ready for work on `reader`. Releasing it waits for that stream, because its
// owner may then reuse it on another.
schedule::Memory Lend(const SharedBytes& bytes, Stream reader);

}  // namespace gconv::cuda
