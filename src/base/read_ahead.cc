#include "base/read_ahead.h"

#include <algorithm>
#include <utility>

namespace gconv {

ReadAhead::ReadAhead(Storage storage)
    : storage_(std::move(storage)), window_(storage_.on_demand() ? Bytes() : storage_.bytes()) {}

Bytes ReadAhead::Peek(size_t offset, size_t length) {
  constexpr size_t kSmallestRead = size_t{16} << 10;
  offset = std::min(offset, storage_.size());
  const size_t left = storage_.size() - offset;
  length = std::min(length, left);
  if (offset < start_ || offset + length > start_ + window_.size()) {
    window_ = {};
    buffer_.resize(std::min(std::max(length, kSmallestRead), left));
    storage_.Read(offset, buffer_);
    start_ = offset;
    window_ = buffer_;
  }
  return window_.subspan(offset - start_, length);
}

}  // namespace gconv
