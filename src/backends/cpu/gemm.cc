// The result is split into jobs whose left rows stay in the L2 cache. A job takes the right matrix
// one panel of columns at a time, and each panel one slab at a time. A slab is all the taps for
// part of the depth. While a job's tiles work through one slab, they prefetch the next.

#include "backends/cpu/gemm.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "backends/cpu/panel.h"
#include "backends/cpu/task.h"
#include "base/cancellation.h"
#include "base/parallel.h"

namespace gconv::cpu {
namespace {

constexpr int64_t kSlabRows = 768;
constexpr int64_t kLeftBytes = int64_t{384} << 10;
constexpr int64_t kResultBytes = int64_t{256} << 10;
constexpr int64_t kMinJobTiles = 22;
constexpr int64_t kMaxJobTiles = 128;
constexpr int64_t kMultipliesPerThread = int64_t{1} << 16;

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

// Splits each result matrix into jobs. Jobs that share rows have consecutive numbers.
class Jobs {
 public:
  Jobs(const Gemm& gemm, int64_t width, int64_t element_size)
      : gemm_(gemm),
        width_(width),
        tiles_(CeilDiv(gemm.rows, kTileRows)),
        panels_(CeilDiv(gemm.columns, width)) {
    const int64_t left_row = gemm.depthwise ? gemm.columns : gemm.taps * gemm.depth;
    const int64_t fitting = kLeftBytes / (left_row * element_size * kTileRows);
    const int64_t whole = kResultBytes / (gemm.columns * element_size * kTileRows);
    // Fewer tiles would finish a slab before memory could supply the next.
    const int64_t tiles = std::clamp(std::min(fitting, whole), kMinJobTiles, kMaxJobTiles);
    row_cuts_ = CeilDiv(tiles_, tiles);
    const int64_t panel_bytes = CeilDiv(tiles_, row_cuts_) * kTileRows * width * element_size;
    column_cuts_ = CeilDiv(panels_, std::max<int64_t>(kResultBytes / panel_bytes, 1));
    BalanceThreads();
  }

  int64_t count() const { return gemm_.batch * row_cuts_ * column_cuts_; }
  int64_t most_tiles() const { return CeilDiv(tiles_, row_cuts_); }
  int64_t Batch(int64_t job) const { return job / column_cuts_ % gemm_.batch; }

  Block Part(int64_t job) const {
    const auto row = [&](int64_t cut) {
      return std::min(tiles_ * cut / row_cuts_ * kTileRows, gemm_.rows);
    };
    const auto column = [&](int64_t cut) {
      return std::min(panels_ * cut / column_cuts_ * width_, gemm_.columns);
    };
    const int64_t down = job / column_cuts_ / gemm_.batch;
    const int64_t across = job % column_cuts_;
    return {row(down), row(down + 1), column(across), column(across + 1)};
  }

 private:
  // Threads share the smaller operand and split the larger, if it splits evenly enough.
  void BalanceThreads() {
    const int64_t threads = ThreadCount();
    const int64_t wanted = threads / std::gcd(threads, gemm_.batch * row_cuts_);
    const auto use = [&](int64_t parts) { return 100 * parts / (CeilDiv(parts, wanted) * wanted); };
    const int64_t favour = gemm_.columns > gemm_.rows && !gemm_.depthwise ? 8 : -8;
    if (use(panels_) + favour > use(CeilDiv(tiles_, row_cuts_))) {
      column_cuts_ = std::min(CeilDiv(column_cuts_, wanted) * wanted, panels_);
    } else {
      const int64_t multiple = threads / std::gcd(threads, gemm_.batch);
      row_cuts_ = std::min(CeilDiv(row_cuts_, multiple) * multiple, tiles_);
    }
  }

  const Gemm& gemm_;
  int64_t width_;
  int64_t tiles_;
  int64_t panels_;
  int64_t row_cuts_;
  int64_t column_cuts_;
};

// The indirection buffer: pointers to the segments of a job's left rows, in the first matrix of the
// batch. Tiles that touch no padding differ only by an offset, and share one table.
template <typename T>
class LeftRows {
 public:
  struct Entry {
    const T* const* table;
    int64_t offset;
    bool joined;  // Whether each segment is a whole line of the window, rather than one tap.
  };

  static int64_t Bytes(const Gemm& gemm, int64_t tiles) {
    return tiles * gemm.taps * kTileRows * sizeof(T*) + CountZeros(gemm) * sizeof(T);
  }

  LeftRows(const Gemm& gemm, int64_t tiles, std::byte* memory)
      : gemm_(gemm),
        tables_(reinterpret_cast<const T**>(memory)),
        zeros_(reinterpret_cast<T*>(tables_ + tiles * gemm.taps * kTileRows)) {
    std::fill_n(zeros_, CountZeros(gemm), T{0});
    // Adjacent taps are joined, since a segment of only three channels would be mostly overhead.
    const bool adjacent =
        gemm.window != nullptr && !gemm.depthwise && gemm.left_segment_step == gemm.depth;
    line_ = adjacent && SlabDepth(gemm) == gemm.depth ? gemm.window->line() : 1;
  }

  int64_t line() const { return line_; }
  const Entry& operator[](int64_t tile) const { return entries_[tile]; }

  void Locate(const T* left, int64_t begin, int64_t end) {
    const T** next = tables_;
    std::optional<Entry> shared;
    for (int64_t row = begin, tile = 0; row < end; row += kTileRows, ++tile) {
      const int64_t rows = std::min(kTileRows, end - row);
      const std::optional<int64_t> start =
          gemm_.window ? gemm_.window->FirstInputIfUnpadded(row, rows) : row;
      if (start && shared) {
        entries_[tile] = *shared;
        entries_[tile].offset += *start * gemm_.left_segment_step;
        continue;
      }
      Fill(left, row, rows, next);
      entries_[tile] = {next, 0, start.has_value()};
      if (start) {
        for (int64_t tap = line_; line_ > 1 && tap < gemm_.taps; tap += line_) {
          std::copy_n(next + tap * kTileRows, kTileRows, next + tap / line_ * kTileRows);
        }
        shared = {next, -*start * gemm_.left_segment_step, true};
      }
      next += gemm_.taps * kTileRows;
    }
  }

 private:
  static int64_t CountZeros(const Gemm& gemm) {
    return gemm.window != nullptr ? gemm.left_segment_step : 0;
  }

  void Fill(const T* left, int64_t first, int64_t rows, const T** table) const {
    const int64_t step = gemm_.left_segment_step;
    std::fill_n(table, gemm_.taps * kTileRows, zeros_);
    for (int64_t row = 0; row < rows; ++row) {
      const auto set = [&](int64_t tap, int64_t segment) {
        table[tap * kTileRows + row] = left + segment * step;
      };
      gemm_.window ? gemm_.window->ForEach(first + row, set) : set(0, first + row);
    }
  }

  const Gemm& gemm_;
  const T** tables_;
  T* zeros_;
  int64_t line_;
  std::array<Entry, kMaxJobTiles> entries_;
};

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
        left_(gemm, jobs.most_tiles(), scratch_ + copy_bytes_) {}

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
  const double multiplies = static_cast<double>(gemm.batch * gemm.rows * gemm.columns) *
                            static_cast<double>(gemm.taps * gemm.depth);
  const ThreadLimit limit(multiplies < 2 * kMultipliesPerThread ? 1 : 0);
  const Jobs jobs(gemm, kernel.PanelWidth(gemm.columns), sizeof(T));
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

template void RunGemm(const Gemm&, const GemmOperands<float>&, const Microkernel<float>&);
template void RunGemm(const Gemm&, const GemmOperands<double>&, const Microkernel<double>&);
template void PackPanels(const Gemm&, const std::byte*, const Microkernel<float>&, float*);
template void PackPanels(const Gemm&, const std::byte*, const Microkernel<double>&, double*);

}  // namespace gconv::cpu
