// An embedding lookup. Its first use reads only the chunks of the table that hold its rows. A table
// that is tied to a matmul's weight is later read from that matmul's copy, and so is held once.

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "backends/cpu/task.h"
#include "base/dtype.h"
#include "base/parallel.h"

namespace gconv::cpu {
namespace {

// The part of a row that lies in one chunk of the storage.
struct Part {
  size_t offset;
  std::span<std::byte> target;
};

void ReadRows(const Storage& table, size_t first_row, size_t row_size,
              std::span<const int64_t> indices, std::byte* output) {
  std::map<size_t, std::vector<Part>> by_chunk;
  for (const int64_t index : indices) {
    const size_t start = first_row + index * row_size;
    for (size_t at = start; at < start + row_size;) {
      const size_t size = std::min(start + row_size - at, kChunkSize - at % kChunkSize);
      by_chunk[at / kChunkSize].push_back({at % kChunkSize, {output, size}});
      at += size;
      output += size;
    }
  }
  const std::vector<std::pair<size_t, std::vector<Part>>> chunks(by_chunk.begin(), by_chunk.end());
  ParallelFor(std::ssize(chunks), 1, [&](int64_t begin, int64_t end) {
    const auto buffer = std::make_unique_for_overwrite<std::array<std::byte, kChunkSize>>();
    for (const auto& [chunk, parts] : std::span(chunks).subspan(begin, end - begin)) {
      const size_t size = std::min(kChunkSize, table.size() - chunk * kChunkSize);
      table.ReadChunk(chunk, std::span(*buffer).first(size));
      for (const auto& [offset, target] : parts) {
        std::copy_n(buffer->data() + offset, target.size(), target.data());
      }
    }
  });
}

void ReadPacked(const PackedWeight& packed, const schedule::View& table,
                std::span<const int64_t> indices, std::byte* output) {
  constexpr int64_t kWordBytes = 4;
  const int64_t run = ByteCount(table.dtype, table.shape[2]);
  const auto read = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      for (int64_t outer = 0; outer < table.shape[0]; ++outer) {
        const int64_t source = (outer * table.shape[1] + indices[i]) * run;
        std::byte* const target = output + (outer * std::ssize(indices) + i) * run;
        for (int64_t at = 0; at < run; at += kWordBytes) {
          std::copy_n(packed.copy() + packed.Locate(source + at), kWordBytes, target + at);
        }
      }
    }
  };
  ParallelFor(std::ssize(indices), /*grain=*/4, std::ref(read));
}

}  // namespace

bool IsLookup(const schedule::Step& step) {
  if (!std::holds_alternative<prim::Gather>(step.kernel)) {
    return false;
  }
  constexpr int64_t kSmallest = int64_t{4} << 20;
  const schedule::View& table = step.inputs[0];
  return step.output.shape[1] <= table.shape[1] / 8 &&
         ByteCount(table.dtype, ElementCount(table.shape)) >= kSmallest;
}

Task MakeLookup(const schedule::Step& step, Constant& table) {
  const int64_t width = ByteWidth(step.output.dtype);
  const int64_t first_row = step.inputs[0].offset * width;
  const int64_t row_size = step.output.shape[2] * width;
  const int64_t count = step.output.shape[1];
  return [=, &table, &view = step.inputs[0], gather = MakeGather(step)](Addresses inputs,
                                                                        std::byte* output) {
    const std::span indices(reinterpret_cast<const int64_t*>(inputs[1]), count);
    const bool is_in_file = table.source().on_demand();
    const auto tied =
        is_in_file && first_row == 0 && row_size % 4 == 0 ? table.FindWholeCopy() : nullptr;
    if (tied != nullptr) {
      tied->PackIfReused();
    }
    if (tied != nullptr && tied->copy() != nullptr) {
      ReadPacked(*tied, view, indices, output);
    } else if (is_in_file && view.shape[0] == 1 && table.CountLookup() == 1) {
      ReadRows(table.source(), first_row, row_size, indices, output);
    } else if (tied != nullptr) {
      gather(std::array{tied->Unpacked(), inputs[1]}, output);
    } else {
      gather(std::array{table.Unaligned() + first_row, inputs[1]}, output);
    }
  };
}

}  // namespace gconv::cpu
