// The result is cut into jobs whose left rows stay in the second-level cache. A job takes the right
// matrix a panel at a time, and a panel a slab at a time: all its taps, for part of the depth.
// While the tiles of the job go through one slab, they fetch the next from memory.

#include "backends/cpu/product.h"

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
constexpr int64_t kFewestJobTiles = 22;
constexpr int64_t kMostJobTiles = 128;
constexpr int64_t kMultipliesPerThread = int64_t{1} << 16;

// A slab's part of the depth.
int64_t SlabDepth(const Product& product) {
  constexpr int64_t kShallowest = 32;
  const int64_t most = std::max(kSlabRows / product.taps, kShallowest);
  return Ceil(product.depth, Ceil(product.depth, most));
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
void ForEachSlab(const Product& product, const TileKernel<T>& kernel, int64_t batch, int64_t column,
                 Visit visit) {
  const int64_t columns = std::min(kernel.PanelWidth(product.columns), product.columns - column);
  const int64_t depth = SlabDepth(product);
  for (int64_t k = 0; k < product.depth; k += depth) {
    visit(Slab{batch, column, columns, kernel.Padded(columns), k,
               std::min(depth, product.depth - k)});
  }
}

// Where a slab lies among the panels.
template <typename T>
int64_t OffsetOf(const Slab& slab, const Product& product, const TileKernel<T>& kernel) {
  const int64_t earlier = slab.batch * kernel.Padded(product.columns) + slab.first_column;
  return (earlier * product.depth + slab.first_k * slab.width) * product.taps;
}

template <typename T>
void CopySlab(const Slab& slab, const Product& product, const std::byte* right, T* target) {
  const int64_t offset = slab.batch * product.right_batch_step +
                         slab.first_column * product.right_column_step +
                         slab.first_k * product.taps * product.right_row_step;
  CopyPanel({right + offset * static_cast<int64_t>(sizeof(T)), slab.columns, product.taps,
             slab.depth, product.right_row_step, product.right_column_step},
            slab.width, target);
}

// How each matrix of the result is cut into jobs. Those of the same rows are numbered together.
class Jobs {
 public:
  Jobs(const Product& product, int64_t width, int64_t element_size)
      : product_(product),
        width_(width),
        tiles_(Ceil(product.rows, kTileRows)),
        panels_(Ceil(product.columns, width)) {
    const int64_t left_row = product.depthwise ? product.columns : product.taps * product.depth;
    const int64_t fitting = kLeftBytes / (left_row * element_size * kTileRows);
    const int64_t whole = kResultBytes / (product.columns * element_size * kTileRows);
    // Fewer tiles would take a slab more quickly than memory can supply the next.
    const int64_t tiles = std::clamp(std::min(fitting, whole), kFewestJobTiles, kMostJobTiles);
    row_cuts_ = Ceil(tiles_, tiles);
    const int64_t panel_bytes = Ceil(tiles_, row_cuts_) * kTileRows * width * element_size;
    column_cuts_ = Ceil(panels_, std::max<int64_t>(kResultBytes / panel_bytes, 1));
    EvenOut();
  }

  int64_t count() const { return product_.batch * row_cuts_ * column_cuts_; }
  int64_t most_tiles() const { return Ceil(tiles_, row_cuts_); }
  int64_t Batch(int64_t job) const { return job / column_cuts_ % product_.batch; }

  Block Part(int64_t job) const {
    const auto row = [&](int64_t cut) {
      return std::min(tiles_ * cut / row_cuts_ * kTileRows, product_.rows);
    };
    const auto column = [&](int64_t cut) {
      return std::min(panels_ * cut / column_cuts_ * width_, product_.columns);
    };
    const int64_t down = job / column_cuts_ / product_.batch;
    const int64_t across = job % column_cuts_;
    return {row(down), row(down + 1), column(across), column(across + 1)};
  }

 private:
  // Threads share the smaller operand and divide the larger, if that divides evenly enough.
  void EvenOut() {
    const int64_t threads = ThreadCount();
    const int64_t wanted = threads / std::gcd(threads, product_.batch * row_cuts_);
    const auto use = [&](int64_t parts) { return 100 * parts / (Ceil(parts, wanted) * wanted); };
    const int64_t favour = product_.columns > product_.rows && !product_.depthwise ? 8 : -8;
    if (use(panels_) + favour > use(Ceil(tiles_, row_cuts_))) {
      column_cuts_ = std::min(Ceil(column_cuts_, wanted) * wanted, panels_);
    } else {
      const int64_t multiple = threads / std::gcd(threads, product_.batch);
      row_cuts_ = std::min(Ceil(row_cuts_, multiple) * multiple, tiles_);
    }
  }

  const Product& product_;
  int64_t width_;
  int64_t tiles_;
  int64_t panels_;
  int64_t row_cuts_;
  int64_t column_cuts_;
};

// Where the pieces of a job's left rows start, in the first matrix of the batch. The tiles that
// meet no padding differ only by an offset, and share one table.
template <typename T>
class LeftRows {
 public:
  struct Entry {
    const T* const* table;
    int64_t offset;
    bool joined;  // Whether it has one piece for each line of the window, rather than each tap.
  };

  static int64_t Bytes(const Product& product, int64_t tiles) {
    return tiles * product.taps * kTileRows * sizeof(T*) + CountZeros(product) * sizeof(T);
  }

  LeftRows(const Product& product, int64_t tiles, std::byte* memory)
      : product_(product),
        tables_(reinterpret_cast<const T**>(memory)),
        zeros_(reinterpret_cast<T*>(tables_ + tiles * product.taps * kTileRows)) {
    std::fill_n(zeros_, CountZeros(product), T{0});
    // A piece of an image's three channels would be all overhead.
    const bool adjacent =
        product.window != nullptr && !product.depthwise && product.left_piece_step == product.depth;
    line_ = adjacent && SlabDepth(product) == product.depth ? product.window->line() : 1;
  }

  int64_t line() const { return line_; }
  const Entry& operator[](int64_t tile) const { return entries_[tile]; }

  void Locate(const T* left, int64_t begin, int64_t end) {
    const T** next = tables_;
    std::optional<Entry> shared;
    for (int64_t row = begin, tile = 0; row < end; row += kTileRows, ++tile) {
      const int64_t rows = std::min(kTileRows, end - row);
      const std::optional<int64_t> start =
          product_.window ? product_.window->Clear(row, rows) : row;
      if (start && shared) {
        entries_[tile] = *shared;
        entries_[tile].offset += *start * product_.left_piece_step;
        continue;
      }
      Fill(left, row, rows, next);
      entries_[tile] = {next, 0, start.has_value()};
      if (start) {
        for (int64_t tap = line_; line_ > 1 && tap < product_.taps; tap += line_) {
          std::copy_n(next + tap * kTileRows, kTileRows, next + tap / line_ * kTileRows);
        }
        shared = {next, -*start * product_.left_piece_step, true};
      }
      next += product_.taps * kTileRows;
    }
  }

 private:
  static int64_t CountZeros(const Product& product) {
    return product.window != nullptr ? product.left_piece_step : 0;
  }

  void Fill(const T* left, int64_t first, int64_t rows, const T** table) const {
    const int64_t step = product_.left_piece_step;
    std::fill_n(table, product_.taps * kTileRows, zeros_);
    for (int64_t row = 0; row < rows; ++row) {
      const auto set = [&](int64_t tap, int64_t piece) {
        table[tap * kTileRows + row] = left + piece * step;
      };
      product_.window ? product_.window->ForEach(first + row, set) : set(0, first + row);
    }
  }

  const Product& product_;
  const T** tables_;
  T* zeros_;
  int64_t line_;
  std::array<Entry, kMostJobTiles> entries_;
};

// One thread's share of a product.
template <typename T>
class Worker {
 public:
  Worker(const Product& product, const Operands<T>& operands, const TileKernel<T>& kernel,
         const Jobs& jobs)
      : product_(product),
        operands_(operands),
        kernel_(kernel),
        jobs_(jobs),
        width_(kernel.PanelWidth(product.columns)),
        copy_bytes_(operands.panels != nullptr
                        ? 0
                        : product.taps * SlabDepth(product) * width_ * sizeof(T)),
        scratch_(ThreadScratch(copy_bytes_ + LeftRows<T>::Bytes(product, jobs.most_tiles()))),
        left_(product, jobs.most_tiles(), scratch_ + copy_bytes_) {}

  void Run(int64_t begin, int64_t end) {
    for (int64_t job = begin; job < end; ++job) {
      ThrowIfCancelled();
      batch_ = jobs_.Batch(job);
      part_ = jobs_.Part(job);
      top_ = batch_ * product_.result_batch_step / product_.result_row_step;
      side_ = batch_ * product_.result_batch_step % product_.result_row_step;
      if (job == begin || (batch_ == 0 && part_.first_column == 0)) {
        left_.Locate(operands_.left, part_.first_row, part_.end_row);
      }
      for (int64_t column = part_.first_column; column < part_.end_column; column += width_) {
        ForEachSlab(product_, kernel_, batch_, column, [&](const Slab& slab) { RunSlab(slab); });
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
      return operands_.panels + OffsetOf(slab, product_, kernel_);
    }
    T* const copy = reinterpret_cast<T*>(scratch_);
    CopySlab(slab, product_, operands_.right, copy);
    return copy;
  }

  void RunSlab(const Slab& slab) const {
    const int64_t column = slab.first_column;
    const int64_t height = product_.taps * slab.depth;
    const int64_t tiles = Ceil(part_.end_row - part_.first_row, kTileRows);
    const int64_t offset = batch_ * product_.left_batch_step +
                           (product_.depthwise ? column : slab.first_k * product_.left_step);
    const bool last = slab.first_k + slab.depth == product_.depth;
    const Finish<T> finish = last ? operands_.finish : Finish<T>();
    const auto& loops = product_.depthwise ? kernel_.weigh : kernel_.multiply;
    const auto whole_loop = kernel_.Choose(loops, kTileRows, slab.columns);
    const std::array taps = {product_.taps, product_.taps / left_.line()};
    Tile<T> tile = {.left_step = product_.left_step,
                    .panel = Fetch(slab),
                    .columns = slab.columns,
                    .sums_step = product_.result_row_step,
                    .accumulate = slab.first_k > 0};
    tile.ahead = reinterpret_cast<uintptr_t>(tile.panel);
    if (operands_.panels != nullptr) {
      tile.ahead += height * slab.width * sizeof(T);
      tile.ahead_step = std::min<int64_t>(Ceil(slab.width * sizeof(T), tiles), 64);
    }
    for (int64_t i = 0; i < tiles; ++i) {
      const int64_t row = part_.first_row + i * kTileRows;
      const auto& left = left_[i];
      tile.left = left.table;
      tile.left_offset = left.offset + offset;
      tile.taps = taps[left.joined];
      tile.depth = left.joined ? slab.depth * left_.line() : slab.depth;
      tile.sums = operands_.result + (top_ + row) * tile.sums_step + side_ + column;
      tile.finish = finish.From(top_ + row, side_ + column);
      const int64_t rows = part_.end_row - row;
      (rows < kTileRows ? kernel_.Choose(loops, rows, slab.columns) : whole_loop)(tile);
      tile.ahead += tile.ahead_step * height;
    }
  }

  const Product& product_;
  const Operands<T>& operands_;
  const TileKernel<T>& kernel_;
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
void Multiply(const Product& product, const Operands<T>& operands, const TileKernel<T>& kernel) {
  const double multiplies = static_cast<double>(product.batch * product.rows * product.columns) *
                            static_cast<double>(product.taps * product.depth);
  const ThreadLimit limit(multiplies < 2 * kMultipliesPerThread ? 1 : 0);
  const Jobs jobs(product, kernel.PanelWidth(product.columns), sizeof(T));
  const auto run = [&](int64_t begin, int64_t end) {
    Worker<T>(product, operands, kernel, jobs).Run(begin, end);
  };
  ParallelFor(jobs.count(), 1, std::ref(run));
}

template <typename T>
void MakePanels(const Product& product, const std::byte* right, const TileKernel<T>& kernel,
                T* panels) {
  const int64_t width = kernel.PanelWidth(product.columns);
  const int64_t count = Ceil(product.columns, width);
  ParallelFor(product.batch * count, 1, [&](int64_t begin, int64_t end) {
    for (int64_t job = begin; job < end; ++job) {
      ForEachSlab(product, kernel, job / count, job % count * width, [&](const Slab& slab) {
        CopySlab(slab, product, right, panels + OffsetOf(slab, product, kernel));
      });
    }
  });
}

template void Multiply(const Product&, const Operands<float>&, const TileKernel<float>&);
template void Multiply(const Product&, const Operands<double>&, const TileKernel<double>&);
template void MakePanels(const Product&, const std::byte*, const TileKernel<float>&, float*);
template void MakePanels(const Product&, const std::byte*, const TileKernel<double>&, double*);

}  // namespace gconv::cpu
