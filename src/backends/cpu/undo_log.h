#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <vector>

#include "base/dtype.h"
#include "schedule/schedule.h"

namespace gconv::cpu {

// The rows of state that a run has overwritten, so that a run which fails can put them back.
class UndoLog {
 public:
  // Call it before a scatter runs, with the addresses of its indices and of its output.
  void Record(const schedule::Step& scatter, const std::byte* indices, std::byte* state) {
    const int64_t size = ByteCount(scatter.output.dtype, scatter.output.shape[1]);
    for (int64_t i = 0; i < scatter.inputs[0].shape[0]; ++i) {
      std::byte* const row = state + reinterpret_cast<const int64_t*>(indices)[i] * size;
      bytes_.insert(bytes_.end(), row, row + size);
      rows_.push_back({row, bytes_.size() - size, size});
    }
  }

  void Undo() {
    for (const auto& [row, offset, size] : std::views::reverse(rows_)) {
      std::copy_n(&bytes_[offset], size, row);
    }
  }

  // It keeps as much memory as one token needs, but not a prompt's.
  void Clear() {
    constexpr size_t kMostKept = size_t{4} << 20;
    rows_.clear();
    bytes_.clear();
    if (bytes_.capacity() > kMostKept) {
      *this = {};
    }
  }

 private:
  struct Row {
    std::byte* address;
    size_t offset;
    int64_t size;
  };

  std::vector<Row> rows_;
  std::vector<std::byte> bytes_;
};

}  // namespace gconv::cpu
