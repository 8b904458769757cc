// The result is split into jobs whose left rows stay in the L2 cache. A job takes the right matrix
// one panel of columns at a time, and each panel one slab at a time. A slab is all the taps for
// part of the depth. While a job's tiles work through one slab, they prefetch the next.

#include "backends/cpu/gemm.h"

#include <algorithm>
#include <array>

#include "backends/cpu/gemm_jobs.h"
#include "backends/cpu/panel.h"
#include "backends/cpu/task.h"
#include "base/cancellation.h"
#include "base/parallel.h"

namespace gconv::cpu {
namespace {

constexpr int64_t kSlabRows = 768;

// Returns how much of the depth one slab covers.
int64_t SlabDepth(const Gemm& gemm) {
  constexpr int64_t kShallowest = 32;
  const int64_t most = std::max(kSlabRows / gemm.taps, kShallowest);
  return CeilDiv(gemm.depth, CeilDiv(gemm.depth, most));
}

struct Slab {
  int64_t batch;
  int64_t first_column;
  int64_t columns;
  int64_t width;  // Its columns, rounded up to whole vectors.
  int64_t first_k;
  int64_t depth;
};

// Calls `visit` on each slab of a panel.
template <typename T, typename Visit>
void ForEachSlab(const Gemm& gemm, const Microkernel<T>& kernel, int64_t batch, int64_t column,
                 Visit visit) {
  const int64_t columns = std::min(kernel.PanelWidth(gemm.columns), gemm.columns - column);
  const int64_t depth = SlabDepth(gemm);
  for (int64_t k = 0; k < gemm.depth; k += depth) {
    visit(Slab{batch, column, columns, kernel.Padded(columns), k, std::min(depth, gemm.depth - k)});
  }
}

// Where a slab lies among the panels.
template <typename T>
int64_t OffsetOf(const Slab& slab, const Gemm& gemm, const Microkernel<T>& kernel) {
  const int64_t earlier = slab.batch * kernel.Padded(gemm.columns) + slab.first_column;
  return (earlier * gemm.depth + slab.first_k * slab.width) * gemm.taps;
}

template <typename T>
void PackSlab(const Slab& slab, const Gemm& gemm, const std::byte* right, T* target) {
  const int64_t offset = slab.batch * gemm.right_batch_step +
                         slab.first_column * gemm.right_column_step +
                         slab.first_k * gemm.taps * gemm.right_row_step;
  PackPanel({right + offset * static_cast<int64_t>(sizeof(T)), slab.columns, gemm.taps, slab.depth,
             gemm.right_row_step, gemm.right_column_step},
            slab.width, target);
}

// One thread's share of a matmul.
template <typename T>
class GemmWorker {
 public:
  GemmWorker(const Gemm& gemm, const GemmOperands<T>& operands, const Microkernel<T>& kernel,
             const Jobs& jobs)
      : gemm_(gemm),
        operands_(operands),
        kernel_(kernel),
        jobs_(jobs),
        width_(kernel.PanelWidth(gemm.columns)),
        copy_bytes_(operands.panels != nullptr ? 0
                                               : gemm.taps * SlabDepth(gemm) * width_ * sizeof(T)),
        scratch_(ThreadScratch(copy_bytes_ + LeftRows<T>::Bytes(gemm, jobs.most_tiles()))),
        left_(gemm, jobs.most_tiles(), scratch_ + copy_bytes_, T{0},
              /*may_join=*/SlabDepth(gemm) == gemm.depth) {}

  void Run(int64_t begin, int64_t end) {
    for (int64_t job = begin; job < end; ++job) {
      ThrowIfCancelled();
      batch_ = jobs_.Batch(job);
      part_ = jobs_.Part(job);
      top_ = batch_ * gemm_.result_batch_step / gemm_.result_row_step;
      side_ = batch_ * gemm_.result_batch_step % gemm_.result_row_step;
      if (job == begin || (batch_ == 0 && part_.first_column == 0)) {
        left_.Locate(operands_.left, part_.first_row, part_.end_row);
      }
      for (int64_t column = part_.first_column; column < part_.end_column; column += width_) {
        ForEachSlab(gemm_, kernel_, batch_, column, [&](const Slab& slab) { RunSlab(slab); });
      }
      if (operands_.done) {
        operands_.done({top_ + part_.first_row, top_ + part_.end_row, side_ + part_.first_column,
                        side_ + part_.end_column});
      }
    }
  }

 private:
  const T* Fetch(const Slab& slab) const {
    if (operands_.panels != nullptr) {
      return operands_.panels + OffsetOf(slab, gemm_, kernel_);
    }
    T* const copy = reinterpret_cast<T*>(scratch_);
    PackSlab(slab, gemm_, operands_.right, copy);
    return copy;
  }

  void RunSlab(const Slab& slab) const {
    const int64_t column = slab.first_column;
    const int64_t height = gemm_.taps * slab.depth;
    const int64_t tiles = CeilDiv(part_.end_row - part_.first_row, kTileRows);
    const int64_t offset = batch_ * gemm_.left_batch_step +
                           (gemm_.depthwise ? column : slab.first_k * gemm_.left_step);
    const bool last = slab.first_k + slab.depth == gemm_.depth;
    const PostOps<T> post_ops = last ? operands_.post_ops : PostOps<T>();
    const auto& loops = gemm_.depthwise ? kernel_.depthwise : kernel_.multiply;
    const auto whole_loop = kernel_.Choose(loops, kTileRows, slab.columns);
    const std::array taps = {gemm_.taps, gemm_.taps / left_.line()};
    Tile<T> tile = {.left_step = gemm_.left_step,
                    .panel = Fetch(slab),
                    .columns = slab.columns,
                    .sums_step = gemm_.result_row_step,
                    .accumulate = slab.first_k > 0};
    tile.prefetch = reinterpret_cast<uintptr_t>(tile.panel);
    if (operands_.panels != nullptr) {
      tile.prefetch += height * slab.width * sizeof(T);
      tile.prefetch_step = std::min<int64_t>(CeilDiv(slab.width * sizeof(T), tiles), 64);
    }
    for (int64_t i = 0; i < tiles; ++i) {
      const int64_t row = part_.first_row + i * kTileRows;
      const auto& left = left_[i];
      tile.left = left.table;
      tile.left_offset = left.offset + offset;
      tile.taps = taps[left.joined];
      tile.depth = left.joined ? slab.depth * left_.line() : slab.depth;
      tile.sums = operands_.result + (top_ + row) * tile.sums_step + side_ + column;
      tile.post_ops = post_ops.From(top_ + row, side_ + column);
      const int64_t rows = part_.end_row - row;
      (rows < kTileRows ? kernel_.Choose(loops, rows, slab.columns) : whole_loop)(tile);
      tile.prefetch += tile.prefetch_step * height;
    }
  }

  const Gemm& gemm_;
  const GemmOperands<T>& operands_;
  const Microkernel<T>& kernel_;
  const Jobs& jobs_;
  int64_t width_;
  int64_t copy_bytes_;
  std::byte* scratch_;
  LeftRows<T> left_;
  // The job at hand, and where its matrix starts among the results.
  int64_t batch_ = 0;
  Block part_{};
  int64_t top_ = 0;
  int64_t side_ = 0;
};

}  // namespace

template <typename T>
void RunGemm(const Gemm& gemm, const GemmOperands<T>& operands, const Microkernel<T>& kernel) {
  const ThreadLimit limit(IsWorthThreads(gemm) ? 0 : 1);
  const Jobs jobs(gemm, kernel.PanelWidth(gemm.columns), sizeof(T), sizeof(T));
  const auto run = [&](int64_t begin, int64_t end) {
    GemmWorker<T>(gemm, operands, kernel, jobs).Run(begin, end);
  };
  ParallelFor(jobs.count(), 1, std::ref(run));
}

template <typename T>
void PackPanels(const Gemm& gemm, const std::byte* right, const Microkernel<T>& kernel, T* panels) {
  const int64_t width = kernel.PanelWidth(gemm.columns);
  const int64_t count = CeilDiv(gemm.columns, width);
  ParallelFor(gemm.batch * count, 1, [&](int64_t begin, int64_t end) {
    for (int64_t job = begin; job < end; ++job) {
      ForEachSlab(gemm, kernel, job / count, job % count * width, [&](const Slab& slab) {
        PackSlab(slab, gemm, right, panels + OffsetOf(slab, gemm, kernel));
      });
    }
  });
}

int64_t PanelIndex(const Gemm& gemm, const Microkernel<float>& kernel, int64_t row,
                   int64_t column) {
  const int64_t width = kernel.PanelWidth(gemm.columns);
  const int64_t first = column / width * width;
  return first * gemm.depth + row * kernel.Padded(std::min(width, gemm.columns - first)) + column -
         first;
}

template void RunGemm(const Gemm&, const GemmOperands<float>&, const Microkernel<float>&);
template void RunGemm(const Gemm&, const GemmOperands<double>&, const Microkernel<double>&);
template void PackPanels(const Gemm&, const std::byte*, const Microkernel<float>&, float*);
template void PackPanels(const Gemm&, const std::byte*, const Microkernel<double>&, double*);

}  // namespace gconv::cpu
