#include "backends/cpu/narrow_gemm.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/gemm_jobs.h"
#include "base/cancellation.h"
#include "base/parallel.h"

namespace gconv::cpu {
namespace {

// The size of a left row, as the kernel reads it.
int64_t RowBytes(const NarrowWeight& weight) {
  if (HasRoundedRows(weight.format)) {
    return weight.blocks() * (weight.block_size + int64_t{sizeof(RoundedBlock)});
  }
  return weight.format == NarrowFormat::kIntegers
             ? weight.depth
             : weight.blocks() * weight.block_size * kFloatBytes;
}

// One thread's share of a matmul. Its Gemm counts the left matrix in bytes.
class NarrowWorker {
 public:
  NarrowWorker(const NarrowWeight& weight, const NarrowOperands& operands,
               const NarrowKernel& kernel, const Gemm& gemm, const Jobs& jobs)
      : weight_(weight),
        operands_(operands),
        kernel_(kernel),
        gemm_(gemm),
        jobs_(jobs),
        copies_rows_(HasRoundedRows(weight.format) || weight.depth % weight.block_size != 0),
        scratch_(Reserve()),
        left_(gemm, jobs.most_tiles(), scratch_.tables, operands.left_zero_point,
              /*may_join=*/true) {}

  void Run(int64_t begin, int64_t end) {
    for (int64_t job = begin; job < end; ++job) {
      ThrowIfCancelled();
      const Block part = jobs_.Part(job);
      if (job == begin || part.first_column == 0) {
        LocateRows(part);
      }
      const int64_t rows = BandRows(part);
      for (int64_t top = part.first_row; top < part.end_row; top += rows) {
        RunBand({top, std::min(top + rows, part.end_row), part.first_column, part.end_column},
                (top - part.first_row) / kTileRows);
      }
    }
  }

 private:
  struct Scratch {
    std::byte* sums;
    std::byte* padded_row;
    std::byte* rows;
    std::byte* tables;
  };

  Scratch Reserve() const {
    const int64_t rows = std::min(jobs_.most_tiles() * kTileRows, gemm_.rows);
    const auto aligned = [](bool needed, int64_t size) {
      return needed ? CeilDiv(size, 64) * 64 : 0;
    };
    const int64_t sums = aligned(operands_.result == nullptr, rows * weight_.columns * kFloatBytes);
    const int64_t padded =
        aligned(copies_rows_, weight_.blocks() * weight_.block_size * kFloatBytes);
    const int64_t copies = aligned(copies_rows_, rows * gemm_.depth);
    std::byte* const memory = ThreadScratch(sums + padded + copies +
                                            LeftRows<std::byte>::Bytes(gemm_, jobs_.most_tiles()));
    return {memory, memory + sums, memory + sums + padded, memory + sums + padded + copies};
  }

  // A row is padded with zeros to whole blocks, and then rounded if the format says so.
  void LocateRows(Block part) {
    if (!copies_rows_) {
      left_.Locate(operands_.left, part.first_row, part.end_row);
      return;
    }
    const int64_t padded = weight_.blocks() * weight_.block_size;
    for (int64_t row = part.first_row; row < part.end_row; ++row) {
      const float* x = AsFloats(operands_.left) + row * weight_.depth;
      std::byte* const copy = scratch_.rows + (row - part.first_row) * gemm_.depth;
      if (padded > weight_.depth) {
        float* const whole = AsFloats(HasRoundedRows(weight_.format) ? scratch_.padded_row : copy);
        std::fill(std::copy_n(x, weight_.depth, whole), whole + padded, 0.0F);
        x = whole;
      }
      if (HasRoundedRows(weight_.format)) {
        QuantizeRow(weight_.format, x, weight_.blocks(), weight_.block_size, copy);
      }
    }
    left_.Locate(scratch_.rows, 0, part.end_row - part.first_row);
  }

  // If a job's panels stay in the second-level cache, it takes so few rows at a time that their
  // sums are still in the first for the epilogue.
  int64_t BandRows(Block part) const {
    constexpr int64_t kPanelBytes = int64_t{256} << 10;
    constexpr int64_t kBandBytes = int64_t{16} << 10;
    const int64_t columns = part.end_column - part.first_column;
    if (!operands_.done || weight_.PanelBytes(columns) > kPanelBytes) {
      return part.end_row - part.first_row;
    }
    return CeilDiv(kBandBytes, columns * kFloatBytes * kTileRows) * kTileRows;
  }

  void RunBand(Block band, int64_t first_tile) const {
    float* const sums = operands_.result != nullptr
                            ? operands_.result + band.first_row * weight_.columns
                            : AsFloats(scratch_.sums);
    for (int64_t column = band.first_column; column < band.end_column; column += kernel_.width) {
      RunPanel(band, first_tile, column, sums);
    }
    if (operands_.done) {
      operands_.done(band, sums);
    }
  }

  void RunPanel(Block part, int64_t first_tile, int64_t column, float* sums) const {
    alignas(64) std::array<float, kTileRows * kMaxTileColumns> tile_sums;
    const uint8_t sign_bit = operands_.left_is_signed ? 0x80 : 0;
    NarrowTile tile = {
        .panel = operands_.panels + column / kernel_.width * weight_.PanelBytes(kernel_.width),
        .has_zero_points = weight_.zero_points.has_value(),
        .left_sign_bits = sign_bit * 0x01010101U,
        .left_zero_point = static_cast<int32_t>(operands_.left_zero_point) ^ sign_bit,
        .rounds_to_float = operands_.rounds_to_float,
        .sums = tile_sums.data()};
    const int64_t columns = std::min(kernel_.width, weight_.columns - column);
    const int64_t blocks = weight_.taps * weight_.blocks();
    const std::array counts = {blocks, blocks / left_.line()};
    const std::array steps = {weight_.steps(), weight_.steps() * left_.line()};
    for (int64_t row = part.first_row, i = first_tile; row < part.end_row; row += kTileRows, ++i) {
      const int64_t rows = std::min(kTileRows, part.end_row - row);
      tile.left = left_[i].table;
      tile.left_offset = left_[i].offset;
      tile.blocks = counts[left_[i].joined];
      tile.steps = steps[left_[i].joined];
      kernel_.by_rows[rows - 1](tile);
      float* const target = sums + (row - part.first_row) * weight_.columns + column;
      if (operands_.rounds_to_float) {
        StoreSums(tile.sums, kernel_.width, rows, columns, operands_.post_ops.From(row, column),
                  target, weight_.columns);
      } else {
        CopyMatrix(sizeof(int32_t), {rows, columns}, reinterpret_cast<const std::byte*>(tile.sums),
                   {kernel_.width, 1}, reinterpret_cast<std::byte*>(target), {weight_.columns, 1});
      }
    }
  }

  const NarrowWeight& weight_;
  const NarrowOperands& operands_;
  const NarrowKernel& kernel_;
  const Gemm& gemm_;
  const Jobs& jobs_;
  bool copies_rows_;
  Scratch scratch_;
  LeftRows<std::byte> left_;
};

}  // namespace

void RunNarrowGemm(const NarrowWeight& weight, const NarrowOperands& operands,
                   const NarrowKernel& kernel) {
  const Gemm gemm = {.rows = operands.rows,
                     .columns = weight.columns,
                     .taps = weight.taps,
                     .depth = RowBytes(weight),
                     .window = operands.window,
                     .left_segment_step = RowBytes(weight)};
  const ThreadLimit limit(IsWorthThreads(gemm) ? 0 : 1);
  const Jobs jobs(gemm, kernel.width, 1, kFloatBytes);
  const auto run = [&](int64_t begin, int64_t end) {
    NarrowWorker(weight, operands, kernel, gemm, jobs).Run(begin, end);
  };
  ParallelFor(jobs.count(), 1, std::ref(run));
}

}  // namespace gconv::cpu
