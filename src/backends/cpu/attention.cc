// Attention takes the keys a block at a time, and keeps an online softmax for each query, as
// FlashAttention does. The only scores in memory are those of one tile's rows and one block of
// keys.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "backends/cpu/microkernel.h"
#include "backends/cpu/panel.h"
#include "backends/cpu/task.h"
#include "backends/cpu/vector.h"
#include "base/cancellation.h"
#include "base/dtype.h"
#include "base/parallel.h"

namespace gconv::cpu {
namespace {

constexpr int64_t kKeysPerBlock = 256;
static_assert(kKeysPerBlock % kMaxTileColumns == 0);

// Jobs are large, because each packs the keys and values again.
constexpr int64_t kMaxQueriesPerJob = 128 * kTileRows;

// One head of an operand.
struct Matrix {
  const float* first;
  int64_t row_step;
  int64_t column_step;

  Matrix From(int64_t row) const { return {first + row * row_step, row_step, column_step}; }
  Matrix Transposed() const { return {first, column_step, row_step}; }
};

// Some of the queries of one head.
class AttentionJob {
 public:
  AttentionJob(const schedule::Step& step, const prim::Attention& kernel, Addresses inputs,
               std::byte* output, int64_t head)
      : step_(step),
        kernel_(kernel),
        inputs_(inputs),
        output_(output),
        head_(head),
        keys_(step.inputs[1].shape[2]),
        depth_(step.inputs[1].shape[3]),
        width_(step.output.shape[3]),
        tiles_(Microkernels<float>()[0]),
        key_panels_(AsFloats(
            ThreadScratch((depth_ + tiles_.Padded(width_)) * kKeysPerBlock * kFloatBytes))),
        value_panels_(key_panels_ + depth_ * kKeysPerBlock) {}

  void Run(int64_t begin, int64_t end) {
    for (int64_t key = 0; key < keys_; key += kKeysPerBlock) {
      const int64_t count = std::min(kKeysPerBlock, keys_ - key);
      PackMatrix(Input(1).From(key).Transposed(), depth_, count, key_panels_);
      PackMatrix(Input(2).From(key), count, width_, value_panels_);
      for (int64_t query = begin; query < end; query += kTileRows) {
        const int64_t rows = std::min(kTileRows, end - query);
        Score(query, rows, count);
        for (int64_t row = 0; row < rows; ++row) {
          ModifyScores(query + row, key, count, scores_[row].data());
          const float decay =
              ExtendSoftmax(softmaxes_[query - begin + row], count, scores_[row].data());
          if (key > 0 && decay != 1) {
            Scale(width_, decay, Result(query + row));
          }
        }
        AccumulateValues(query, rows, count, /*accumulate=*/key > 0);
      }
    }
    for (int64_t query = begin; query < end; ++query) {
      Normalise(query, softmaxes_[query - begin].sum);
    }
  }

 private:
  int64_t Offset(const schedule::View& view, int64_t row) const {
    return head_ / view.shape[1] * view.strides[0] + head_ % view.shape[1] * view.strides[1] +
           row * view.strides[2];
  }

  Matrix Input(size_t input) const {
    const schedule::View& view = step_.inputs[input];
    return {AsFloats(inputs_[input]) + Offset(view, 0), view.strides[2], view.strides[3]};
  }

  float* Result(int64_t query) const { return AsFloats(output_) + Offset(step_.output, query); }

  void PackMatrix(Matrix matrix, int64_t rows, int64_t columns, float* panels) const {
    const int64_t width = tiles_.PanelWidth(columns);
    for (int64_t column = 0; column < columns; column += width) {
      const int64_t count = std::min(width, columns - column);
      const float* first = matrix.first + column * matrix.column_step;
      PackPanel({reinterpret_cast<const std::byte*>(first), count, 1, rows, matrix.row_step,
                 matrix.column_step},
                tiles_.Padded(count), panels + column * rows);
    }
  }

  // Runs the microkernel across all the panels that PackMatrix wrote.
  void Multiply(Matrix left, int64_t rows, int64_t columns, Tile<float> tile) const {
    std::array<const float*, kTileRows> starts{};
    for (int64_t row = 0; row < rows; ++row) {
      starts[row] = left.From(row).first;
    }
    tile.left = starts.data();
    tile.left_step = left.column_step;
    tile.prefetch = reinterpret_cast<uintptr_t>(tile.panel);
    const int64_t width = tiles_.PanelWidth(columns);
    for (int64_t column = 0; column < columns; column += width) {
      tile.columns = std::min(width, columns - column);
      tiles_.Choose(tiles_.multiply, rows, tile.columns)(tile);
      tile.panel += tile.depth * tiles_.Padded(tile.columns);
      tile.sums += tile.columns;
    }
  }

  void Score(int64_t query, int64_t rows, int64_t count) {
    Multiply(Input(0).From(query), rows, count,
             {.depth = depth_,
              .panel = key_panels_,
              .sums = scores_[0].data(),
              .sums_step = kKeysPerBlock});
  }

  void ModifyScores(int64_t query, int64_t key, int64_t count, float* scores) {
    size_t next_mask = prim::Attention::kFirstMask;
    for (const prim::ScoreMod& mod : kernel_.score_mods) {
      ApplyScoreMod(mod, count, mod.reads_mask() ? Mask(next_mask++, query, key, count) : nullptr,
                    scores);
    }
  }

  // Returns part of a row of a mask, copying it if it is not contiguous.
  const std::byte* Mask(size_t input, int64_t query, int64_t key, int64_t count) {
    const schedule::View& view = step_.inputs[input];
    const int64_t size = ByteWidth(view.dtype);
    const int64_t step = view.strides[3];
    const std::byte* first = inputs_[input] + (Offset(view, query) + key * step) * size;
    if (step == 1) {
      return first;
    }
    for (int64_t i = 0; i < count; ++i) {
      std::copy_n(first + i * step * size, size, &mask_[i * size]);
    }
    return mask_.data();
  }

  // Multiplies the weights in `scores_` by the block's values.
  void AccumulateValues(int64_t query, int64_t rows, int64_t count, bool accumulate) const {
    Multiply({scores_[0].data(), kKeysPerBlock, 1}, rows, width_,
             {.depth = count,
              .panel = value_panels_,
              .sums = Result(query),
              .sums_step = step_.output.strides[2],
              .accumulate = accumulate});
  }

  void Normalise(int64_t query, float sum) const {
    float* const result = Result(query);
    float factor = 1 / sum;
    if (std::isnan(sum) || sum == 0) {
      if (kernel_.guard == prim::MaskedRowGuard::kZeroMaskedRows && IsFullyMasked(query)) {
        std::fill_n(result, width_, 0.0F);
        return;
      }
      // A value that is not finite still gives NaN, as it does against a weight of 0.
      factor = kernel_.guard == prim::MaskedRowGuard::kZeroWeights
                   ? 0
                   : std::numeric_limits<float>::quiet_NaN();
    }
    Scale(width_, factor, result);
  }

  bool IsFullyMasked(int64_t query) const {
    const Matrix mask = Input(inputs_.size() - 1).From(query);
    for (int64_t key = 0; key < keys_; ++key) {
      if (mask.first[key * mask.column_step] != -std::numeric_limits<float>::infinity()) {
        return false;
      }
    }
    return true;
  }

  const schedule::Step& step_;
  const prim::Attention& kernel_;
  Addresses inputs_;
  std::byte* output_;
  int64_t head_;  // Counted across the batch.
  int64_t keys_;
  int64_t depth_;
  int64_t width_;
  const Microkernel<float>& tiles_;
  float* key_panels_;
  float* value_panels_;
  std::array<OnlineSoftmax, kMaxQueriesPerJob> softmaxes_;
  alignas(64) std::array<std::array<float, kKeysPerBlock>, kTileRows> scores_;
  alignas(64) std::array<std::byte, kKeysPerBlock * sizeof(float)> mask_;
};

}  // namespace

Task MakeAttention(const schedule::Step& step, const prim::Attention& kernel) {
  return [&step, &kernel](Addresses inputs, std::byte* output) {
    const int64_t heads = step.output.shape[0] * step.output.shape[1];
    const int64_t queries = step.output.shape[2];
    // A head is split only as far as its size requires, or as balances the threads.
    const int64_t even = ThreadCount() / std::gcd<int64_t>(ThreadCount(), heads);
    const int64_t cuts = CeilDiv(CeilDiv(queries, kMaxQueriesPerJob), even) * even;
    const int64_t share = CeilDiv(CeilDiv(queries, cuts), kTileRows) * kTileRows;
    const int64_t shares = CeilDiv(queries, share);
    const auto run = [&](int64_t begin, int64_t end) {
      for (int64_t job = begin; job < end; ++job) {
        ThrowIfCancelled();
        const int64_t first = job % shares * share;
        AttentionJob(step, kernel, inputs, output, job / shares)
            .Run(first, std::min(first + share, queries));
      }
    };
    const int64_t grain = kElementsPerThread / share / step.inputs[1].shape[2];
    ParallelFor(heads * shares, grain, std::ref(run));
  };
}

}  // namespace gconv::cpu
