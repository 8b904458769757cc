#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "backends/cpu/attention_kernel.h"
#include "backends/cpu/copy.h"
#include "backends/cpu/microkernel.h"
#include "backends/cpu/task.h"
#include "backends/cpu/vector.h"

namespace gconv::cpu {

struct Interval {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
};

// The attention of one group of heads, which share a key and value. Its rows are the first query of
// each head, then the second of each, and so on.
//
// It takes the keys a block at a time, and keeps an online softmax for each row, as FlashAttention
// does. The only scores in memory are those of one tile's rows and one block of keys.
class AttentionJob {
 public:
  static constexpr int64_t kMaxRowsUnpacked = 8;
  // Jobs are large, because each packs the keys and values again.
  static constexpr int64_t kMaxRows = 128 * kTileRows;

  // What some rows have gathered from some keys: a softmax and `width` sums for each.
  struct Partial {
    OnlineSoftmax* softmaxes;
    float* sums;
  };

  // Returns the kernel that reads the keys where they lie, or null if they are better packed.
  static const AttentionKernel* UnpackedKernel(const schedule::Step& step);

  // `group` is counted across the batch.
  AttentionJob(const schedule::Step& step, Addresses inputs, std::byte* output, int64_t group);

  // The most keys that any of the rows sees.
  int64_t LongestOf(Interval rows) const;

  // Computes and stores the results of at most kMaxRows rows.
  void Run(Interval rows);

  // These two do the same for all the rows, with the keys in parts. They need an unpacked kernel.
  void RunPart(Interval rows, Interval keys, Partial partial);
  void Finish(Interval rows, Partial partial) const;

 private:
  static constexpr int64_t kKeysPerBlock = 256;

  // Part of one head of an operand, with distances counted in elements.
  struct Matrix {
    const std::byte* first;
    int64_t row_step;
    int64_t column_step;
  };

  int64_t Offset(const schedule::View& view, int64_t row) const;
  const std::byte* RowOf(size_t input, int64_t row) const;
  Matrix KeysFrom(size_t input, int64_t key) const;
  int64_t LengthOf(int64_t row) const;

  void RunPacked(Interval rows, Partial partial, float* scratch);
  Matrix AsFloatMatrix(size_t input, Interval keys, float* scratch) const;
  void Pack(Matrix matrix, int64_t rows, int64_t columns, float* panels) const;
  void Multiply(Tile<float> tile, int64_t rows, int64_t columns, Extent packed) const;

  void Weigh(Interval rows, Interval keys, bool has_sums, Partial partial);
  const std::byte* Mask(size_t input, int64_t row, Interval keys);
  bool IsFullyMasked(int64_t row) const;

  const schedule::Step& step_;
  const prim::Attention& kernel_;
  Addresses inputs_;
  std::byte* output_;
  int64_t batch_;
  int64_t group_;
  int64_t heads_;  // In the group.
  int64_t depth_;
  int64_t width_;
  const Microkernel<float>& tiles_;
  alignas(64) std::array<std::array<float, kKeysPerBlock>, kMaxRowsUnpacked> scores_;
  alignas(64) std::array<std::byte, kKeysPerBlock * sizeof(float)> mask_;
};

}  // namespace gconv::cpu
