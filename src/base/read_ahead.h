#pragma once

#include <cstddef>
#include <vector>

#include "base/storage.h"

namespace gconv {

// A buffer over a storage, for a parser that looks at many short ranges and skips the long ones.
class ReadAhead {
 public:
  explicit ReadAhead(Storage storage);

  // The `length` bytes at `offset`, or as many as there are. They are valid until the next call.
  Bytes Peek(size_t offset, size_t length);

 private:
  Storage storage_;
  std::vector<std::byte> buffer_;
  size_t start_ = 0;
  Bytes window_;  // The bytes from `start_` on.
};

}  // namespace gconv
