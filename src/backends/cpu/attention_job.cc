#include "backends/cpu/attention_job.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/elementwise_loops.h"
#include "backends/cpu/panel.h"
#include "base/dtype.h"

namespace gconv::cpu {
namespace {

enum AttentionInput : size_t { kQuery, kKey, kValue };

}  // namespace

const AttentionKernel* AttentionJob::UnpackedKernel(const schedule::Step& step) {
  const Shape& shape = step.output.shape;
  const schedule::View& key = step.inputs[kKey];
  if (shape[1] / key.shape[1] * shape[2] > kMaxRowsUnpacked || key.strides[3] != 1 ||
      step.inputs[kValue].strides[3] != 1) {
    return nullptr;
  }
  for (const AttentionKernel& kernel : AttentionKernels(key.dtype)) {
    if (key.shape[3] % kernel.lanes == 0 && shape[3] % kernel.lanes == 0) {
      return &kernel;
    }
  }
  return nullptr;
}

AttentionJob::AttentionJob(const schedule::Step& step, Addresses inputs, std::byte* output,
                           int64_t group)
    : step_(step),
      kernel_(std::get<prim::Attention>(step.kernel)),
      inputs_(inputs),
      output_(output),
      batch_(group / step.inputs[kKey].shape[1]),
      group_(group % step.inputs[kKey].shape[1]),
      heads_(step.output.shape[1] / step.inputs[kKey].shape[1]),
      depth_(step.inputs[kKey].shape[3]),
      width_(step.output.shape[3]),
      tiles_(Microkernels<float>()[0]) {
  static_assert(kKeysPerBlock % kMaxTileColumns == 0 && kTileRows <= kMaxRowsUnpacked);
}

int64_t AttentionJob::LongestOf(Interval rows) const {
  int64_t longest = LengthOf(rows.begin);
  for (int64_t row = rows.begin + 1; kernel_.has_lengths && row < rows.end; ++row) {
    longest = std::max(longest, LengthOf(row));
  }
  return longest;
}

void AttentionJob::Run(Interval rows) {
  // The scratch holds the panels of a block of keys and values, and for half precision a copy too.
  const int64_t scratch = (2 * (depth_ + tiles_.Padded(width_))) * kKeysPerBlock;
  float* const memory = AsFloats(ThreadScratch((scratch + rows.size() * width_) * kFloatBytes));
  std::array<OnlineSoftmax, kMaxRows> softmaxes;
  const Partial partial = {softmaxes.data(), memory + scratch};
  RunPacked(rows, partial, memory);
  Finish(rows, partial);
}

void AttentionJob::RunPart(Interval rows, Interval keys, Partial partial) {
  const AttentionKernel& kernel = *UnpackedKernel(step_);
  std::byte* const queries = ThreadScratch(rows.size() * depth_ * kFloatBytes);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    CopyMatrix(kFloatBytes, {1, depth_}, RowOf(kQuery, row), {0, step_.inputs[kQuery].strides[3]},
               queries + (row - rows.begin) * depth_ * kFloatBytes, {depth_, 1});
  }
  std::fill_n(partial.softmaxes, rows.size(), OnlineSoftmax());
  std::fill_n(partial.sums, rows.size() * width_, 0.0F);
  // Blocks are short, so that one's values and the next one's keys arrive in the first-level cache.
  constexpr int64_t kKeysAtOnce = 128;
  const int64_t width = ByteWidth(step_.inputs[kKey].dtype);
  for (int64_t key = keys.begin; key < keys.end; key += kKeysAtOnce) {
    const Interval block = {key, std::min(key + kKeysAtOnce, keys.end)};
    const auto block_of = [&](Matrix now, Matrix next, int64_t size, float* vectors) {
      return KeyBlock{.first = now.first,
                      .step = now.row_step * width,
                      .count = block.size(),
                      .size = size,
                      .rows = rows.size(),
                      .vectors = vectors,
                      .scores = scores_[0].data(),
                      .scores_step = kKeysPerBlock,
                      .next = reinterpret_cast<uintptr_t>(next.first),
                      .next_step = next.row_step * width};
    };
    const Matrix values = KeysFrom(kValue, key);
    kernel.score(block_of(KeysFrom(kKey, key), values, depth_, AsFloats(queries)));
    Weigh(rows, block, /*has_sums=*/key > keys.begin, partial);
    const Matrix next_keys = KeysFrom(kKey, block.end < keys.end ? block.end : key);
    kernel.add_values(block_of(values, next_keys, width_, partial.sums));
  }
}

void AttentionJob::Finish(Interval rows, Partial partial) const {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    float* const result = AsFloats(output_) + Offset(step_.output, row);
    const float sum = partial.softmaxes[row - rows.begin].sum;
    float factor = 1 / sum;
    if (std::isnan(sum) || sum == 0) {
      if (kernel_.guard == prim::MaskedRowGuard::kZeroMaskedRows && IsFullyMasked(row)) {
        std::fill_n(result, width_, 0.0F);
        continue;
      }
      // A value that is not finite still gives NaN, as it does against a weight of 0.
      factor = kernel_.guard == prim::MaskedRowGuard::kZeroWeights
                   ? 0
                   : std::numeric_limits<float>::quiet_NaN();
    }
    Scale(width_, factor, partial.sums + (row - rows.begin) * width_, result);
  }
}

// For an operand that has a row for each query of each head.
int64_t AttentionJob::Offset(const schedule::View& view, int64_t row) const {
  const int64_t query = heads_ == 1 ? row : row / heads_;
  const int64_t head = group_ * heads_ + row - query * heads_;
  return batch_ * view.strides[0] + head * view.strides[1] + query * view.strides[2];
}

const std::byte* AttentionJob::RowOf(size_t input, int64_t row) const {
  const schedule::View& view = step_.inputs[input];
  return inputs_[input] + Offset(view, row) * ByteWidth(view.dtype);
}

AttentionJob::Matrix AttentionJob::KeysFrom(size_t input, int64_t key) const {
  const auto& [buffer, dtype, shape, strides, start] = step_.inputs[input];
  const int64_t offset = batch_ * strides[0] + group_ * strides[1] + key * strides[2];
  return {inputs_[input] + offset * ByteWidth(dtype), strides[2], strides[3]};
}

int64_t AttentionJob::LengthOf(int64_t row) const {
  const int64_t keys = step_.inputs[kKey].shape[2];
  if (!kernel_.has_lengths) {
    return keys;
  }
  const auto* lengths = reinterpret_cast<const int64_t*>(inputs_.back());
  return std::clamp<int64_t>(lengths[Offset(step_.inputs.back(), row)], 0, keys);
}

void AttentionJob::RunPacked(Interval rows, Partial partial, float* scratch) {
  float* const key_panels = scratch;
  float* const value_panels = key_panels + depth_ * kKeysPerBlock;
  float* const widened = value_panels + tiles_.Padded(width_) * kKeysPerBlock;
  // The first block is run even for rows that see nothing, since it clears their sums.
  const int64_t longest = std::max<int64_t>(LongestOf(rows), 1);
  for (int64_t key = 0; key < longest; key += kKeysPerBlock) {
    const Interval block = {key, std::min(key + kKeysPerBlock, longest)};
    const Matrix keys = AsFloatMatrix(kKey, block, widened);
    Pack({keys.first, keys.column_step, keys.row_step}, depth_, block.size(), key_panels);
    Pack(AsFloatMatrix(kValue, block, widened), block.size(), width_, value_panels);
    for (int64_t top = rows.begin; top < rows.end; top += kTileRows) {
      const Interval tile = {top, std::min(top + kTileRows, rows.end)};
      const Interval seen = {key, std::clamp<int64_t>(LongestOf(tile), 1, block.end)};
      if (seen.size() <= 0) {
        continue;
      }
      const Partial own = {partial.softmaxes + (top - rows.begin),
                           partial.sums + (top - rows.begin) * width_};
      std::array<const float*, kTileRows> queries{};
      std::array<const float*, kTileRows> weights{};
      for (int64_t i = 0; i < tile.size(); ++i) {
        queries[i] = AsFloats(inputs_[kQuery]) + Offset(step_.inputs[kQuery], top + i);
        weights[i] = scores_[i].data();
      }
      Multiply({.left = queries.data(),
                .left_step = step_.inputs[kQuery].strides[3],
                .depth = depth_,
                .panel = key_panels,
                .sums = scores_[0].data(),
                .sums_step = kKeysPerBlock},
               tile.size(), seen.size(), {depth_, block.size()});
      Weigh(tile, seen, /*has_sums=*/key > 0, own);
      Multiply({.left = weights.data(),
                .depth = seen.size(),
                .panel = value_panels,
                .sums = own.sums,
                .sums_step = width_,
                .accumulate = key > 0},
               tile.size(), width_, {block.size(), width_});
    }
  }
}

AttentionJob::Matrix AttentionJob::AsFloatMatrix(size_t input, Interval keys,
                                                 float* scratch) const {
  const Matrix matrix = KeysFrom(input, keys.begin);
  const schedule::View& view = step_.inputs[input];
  if (view.dtype == DType::kFloat32) {
    return matrix;
  }
  const int64_t size = view.shape[3];
  std::array<uint16_t, kKeysPerBlock> halves;
  auto* const gathered = reinterpret_cast<std::byte*>(halves.data());
  for (int64_t key = 0; key < keys.size(); ++key) {
    for (int64_t first = 0; first < size; first += kKeysPerBlock) {
      const int64_t count = std::min(kKeysPerBlock, size - first);
      const int64_t offset = key * matrix.row_step + first * matrix.column_step;
      CopyMatrix(sizeof(uint16_t), {1, count}, matrix.first + offset * ByteWidth(view.dtype),
                 {0, matrix.column_step}, gathered, {count, 1});
      ApplyElementwise(prim::ElementwiseOp::kCast, view.dtype, DType::kFloat32, count, {gathered},
                       reinterpret_cast<std::byte*>(scratch + key * size + first));
    }
  }
  return {reinterpret_cast<const std::byte*>(scratch), size, 1};
}

void AttentionJob::Pack(Matrix matrix, int64_t rows, int64_t columns, float* panels) const {
  const int64_t width = tiles_.PanelWidth(columns);
  for (int64_t column = 0; column < columns; column += width) {
    const int64_t count = std::min(width, columns - column);
    PackPanel({matrix.first + column * matrix.column_step * kFloatBytes, count, 1, rows,
               matrix.row_step, matrix.column_step},
              tiles_.Padded(count), panels + column * rows);
  }
}

// Runs the microkernel across those panels of a packed matrix that have any of the first `columns`.
void AttentionJob::Multiply(Tile<float> tile, int64_t rows, int64_t columns, Extent packed) const {
  tile.prefetch = reinterpret_cast<uintptr_t>(tile.panel);
  const int64_t width = tiles_.PanelWidth(packed.columns);
  for (int64_t column = 0; column < columns; column += width) {
    tile.columns = std::min(width, packed.columns - column);
    tiles_.Choose(tiles_.multiply, rows, tile.columns)(tile);
    tile.panel += packed.rows * tiles_.Padded(tile.columns);
    tile.sums += tile.columns;
  }
}

// Turns the scores into weights, and brings the earlier sums to the same scale.
void AttentionJob::Weigh(Interval rows, Interval keys, bool has_sums, Partial partial) {
  for (int64_t i = 0; i < rows.size(); ++i) {
    const int64_t row = rows.begin + i;
    const Interval seen = {keys.begin, std::clamp(LengthOf(row), keys.begin, keys.end)};
    float* const scores = scores_[i].data();
    std::fill(scores + seen.size(), scores + keys.size(), 0.0F);
    if (seen.size() == 0) {
      continue;
    }
    size_t next_mask = prim::Attention::kFirstMask;
    for (const prim::ScoreMod& mod : kernel_.score_mods) {
      ApplyScoreMod(mod, seen.size(), mod.reads_mask() ? Mask(next_mask++, row, seen) : nullptr,
                    scores);
    }
    const float decay = ExtendSoftmax(partial.softmaxes[i], seen.size(), scores);
    if (has_sums && decay != 1) {
      Scale(width_, decay, partial.sums + i * width_, partial.sums + i * width_);
    }
  }
}

// Returns part of a row of a mask, copying it if it is not contiguous.
const std::byte* AttentionJob::Mask(size_t input, int64_t row, Interval keys) {
  const int64_t size = ByteWidth(step_.inputs[input].dtype);
  const int64_t step = step_.inputs[input].strides[3];
  const std::byte* first = RowOf(input, row) + keys.begin * step * size;
  if (step == 1) {
    return first;
  }
  CopyMatrix(size, {1, keys.size()}, first, {0, step}, mask_.data(), {keys.size(), 1});
  return mask_.data();
}

bool AttentionJob::IsFullyMasked(int64_t row) const {
  const size_t last = kernel_.end_of_masks() - 1;
  const int64_t length = LengthOf(row);
  if (last < prim::Attention::kFirstMask) {
    return length == 0;
  }
  const float* mask = AsFloats(RowOf(last, row));
  for (int64_t key = 0; key < length; ++key) {
    if (mask[key * step_.inputs[last].strides[3]] != -std::numeric_limits<float>::infinity()) {
      return false;
    }
  }
  return true;
}

}  // namespace gconv::cpu
