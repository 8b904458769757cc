// A 3 × 3 convolution by Winograd's F(2 × 2, 3 × 3), which needs 16 multiplications rather than 36
// for a square of four results. Each 4 × 4 input patch and each filter is transformed. Each of the
// 16 points is then a matmul over the channels, whose results are transformed back. Unlike the
// variants with larger squares, it is about as accurate as the direct sum.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <utility>
#include <vector>

#include "backends/cpu/epilogue.h"
#include "backends/cpu/microkernel.h"
#include "backends/cpu/panel.h"
#include "backends/cpu/task.h"
#include "backends/cpu/vector_math.h"
#include "base/cancellation.h"
#include "base/format.h"
#include "base/parallel.h"

namespace gconv::cpu {
namespace {

constexpr int64_t kPatchSize = 16;
constexpr int64_t kTaps = 9;
constexpr int64_t kLanes = 8;
constexpr int64_t kFeaturesAtOnce = kMaxTileColumns;

// NOLINTBEGIN(modernize-avoid-c-arrays): a template argument would lose Vector's attribute.
using Vector [[gnu::vector_size(kLanes * sizeof(float))]] = float;

// Each transform is applied down the columns of a square, and then along its rows.
[[gnu::always_inline]] inline void TransformInputAxis(Vector* x, int64_t step) {
  const Vector second = x[step];
  const Vector third = x[2 * step];
  x[0] -= third;
  x[step] = second + third;
  x[2 * step] = third - second;
  x[3 * step] = second - x[3 * step];
}

[[gnu::always_inline]] inline void TransformOutputAxis(Vector* x, int64_t step) {
  x[0] += x[step] + x[2 * step];
  x[step] -= x[2 * step] + x[3 * step];
}

// Transforms one input patch. The channels of consecutive points are written `step` apart.
[[GCONV_VECTORISED]] void TransformPatch(const std::array<const float*, kPatchSize>& pixels,
                                         int64_t channels, float* points, int64_t step) {
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    Vector x[kPatchSize];
#pragma GCC unroll 16
    for (int64_t i = 0; i < kPatchSize; ++i) {
      Vector loaded;
      std::memcpy(&loaded, pixels[i] + channel, sizeof(Vector));
      x[i] = loaded;
    }
#pragma GCC unroll 8
    for (int64_t i = 0; i < 8; ++i) {
      TransformInputAxis(i < 4 ? x + i : x + 4 * (i - 4), i < 4 ? 4 : 1);
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kPatchSize; ++i) {
      const Vector value = x[i];
      std::memcpy(points + i * step + channel, &value, sizeof(Vector));
    }
  }
}

// Where a result is stored, and the residual to add to it, if any.
struct Target {
  float* pixel;
  const float* addend;
};

// Returns whether all the sums are finite.
[[GCONV_VECTORISED]] bool TransformProducts(const float* points, int64_t step, int64_t features,
                                            const PostOps<float> post_ops,
                                            const std::array<Target, 4> targets) {
  const Vector low = (post_ops.low != nullptr ? *post_ops.low : -kInfinity) - Vector{};
  const Vector high = (post_ops.high != nullptr ? *post_ops.high : kInfinity) - Vector{};
  Vector probe = {};
  for (int64_t feature = 0; feature < features; feature += kLanes) {
    const auto load = [feature](Vector& vector, const float* row) {
      if (row != nullptr) {
        std::memcpy(&vector, row + feature, sizeof(Vector));
      }
    };
    Vector x[kPatchSize];
#pragma GCC unroll 16
    for (int64_t i = 0; i < kPatchSize; ++i) {
      Vector loaded;
      std::memcpy(&loaded, points + i * step + feature, sizeof(Vector));
      x[i] = loaded;
    }
#pragma GCC unroll 6
    for (int64_t i = 0; i < 6; ++i) {
      TransformOutputAxis(i < 4 ? x + i : x + 4 * (i - 4), i < 4 ? 4 : 1);
    }
    Vector scale = Vector{} + 1;
    Vector bias = {};
    load(scale, post_ops.scale);
    load(bias, post_ops.bias);
#pragma GCC unroll 4
    for (int64_t i = 0; i < 4; ++i) {
      Vector value = x[i / 2 * 4 + i % 2];
      probe += value * 0;
      Vector addend = {};
      load(addend, targets[i].addend);
      value = value * scale + bias + addend;
      value = value <= low ? low : value;
      value = value >= high ? high : value;
      std::memcpy(targets[i].pixel + feature, &value, sizeof(Vector));
    }
  }
  float total = 0;
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    total += probe[lane];
  }
  return total == 0;
}
// NOLINTEND(modernize-avoid-c-arrays)

using Row = std::array<float, 3>;

// Multiplies one column of a filter, whose taps are `step` apart, by a row of the transform.
[[gnu::always_inline]] inline float TransformFilterColumn(const Row& row, const float* column,
                                                          int64_t step) {
  return row[0] * column[0] + row[1] * column[3 * step] + row[2] * column[6 * step];
}

// Transforms [tap][count] to [point][count]. It writes four points at a time, since the cache
// cannot hold a line of all sixteen when they lie a power of two apart.
[[GCONV_VECTORISED]] void TransformTaps(const float* taps, int64_t count, float* points) {
  for (const Row& row : {Row{1, 0, 0}, Row{0.5, 0.5, 0.5}, Row{0.5, -0.5, 0.5}, Row{0, 0, 1}}) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      const float first = TransformFilterColumn(row, taps + i, count);
      const float second = TransformFilterColumn(row, taps + count + i, count);
      const float third = TransformFilterColumn(row, taps + 2 * count + i, count);
      points[i] = first;
      points[count + i] = (first + second + third) / 2;
      points[2 * count + i] = (first - second + third) / 2;
      points[3 * count + i] = third;
    }
    points += 4 * count;
  }
}

int64_t PanelWidth() {
  const Microkernel<float>& kernel = Microkernels<float>()[0];
  return kernel.lanes * kernel.vectors;
}

// Transforms [features, channels, 3, 3] to [panel][point][channel][width], padded with zeros.
void TransformFilters(const std::byte* filters, int64_t features, int64_t channels, float* panels) {
  ParallelJobs(CeilDiv(features, PanelWidth()), [&](int64_t panel) {
    const int64_t first = panel * PanelWidth();
    const int64_t count = std::min(PanelWidth(), features - first);
    const int64_t width = Microkernels<float>()[0].Padded(count);
    float* const taps = AsFloats(ThreadScratch(kTaps * channels * width * kFloatBytes));
    PackPanel({filters + first * channels * kTaps * kFloatBytes, count, kTaps, channels, 1,
               channels * kTaps},
              width, taps);
    TransformTaps(taps, channels * width, panels + first * kPatchSize * channels);
  });
}

int64_t CountSquares(const Shape& output) {
  return output[0] * CeilDiv(output[2], 2) * CeilDiv(output[3], 2);
}

// One thread's run through some of the result's squares.
class WinogradWorker {
 public:
  WinogradWorker(const schedule::Step& step, const prim::SlidingWindow& window,
                 int64_t most_squares)
      : input_(step.inputs[0]),
        output_(step.output),
        window_(window),
        channels_(input_.shape[1]),
        // An extra cache line keeps the points from competing for one cache set.
        patches_step_(most_squares * channels_ + 16),
        products_step_(most_squares * kFeaturesAtOnce + 16),
        patches_(AsFloats(ThreadScratch(
            (kPatchSize * (patches_step_ + products_step_) + channels_) * kFloatBytes))),
        products_(patches_ + kPatchSize * patches_step_),
        zeros_(products_ + kPatchSize * products_step_) {
    std::fill_n(zeros_, channels_, 0.0F);
  }

  void Read(const float* input, int64_t first, int64_t count) {
    first_ = first;
    count_ = count;
    for (int64_t i = 0; i < count; ++i) {
      auto [image, y, x] = CornerOf(first + i);
      y -= window_.pads_before[0];
      x -= window_.pads_before[1];
      std::array<const float*, kPatchSize> pixels{};
      for (int64_t point = 0; point < kPatchSize; ++point) {
        const int64_t pixel = PixelIn(input_, image, y + point / 4, x + point % 4);
        pixels[point] = pixel < 0 ? zeros_ : input + pixel * channels_;
      }
      TransformPatch(pixels, channels_, patches_ + i * channels_, patches_step_);
    }
  }

  void Multiply(const float* filters, int64_t features) const {
    const Microkernel<float>& kernel = Microkernels<float>()[0];
    std::array<const float*, kTileRows> left{};
    for (int64_t row = 0; row < kTileRows; ++row) {
      left[row] = patches_ + row * channels_;
    }
    Tile<float> tile = {
        .left = left.data(), .depth = channels_, .panel = filters, .sums_step = kFeaturesAtOnce};
    for (int64_t feature = 0; feature < features; feature += PanelWidth()) {
      tile.columns = std::min(PanelWidth(), features - feature);
      const int64_t width = kernel.Padded(tile.columns);
      tile.prefetch_step =
          std::min<int64_t>(CeilDiv(width * kFloatBytes, CeilDiv(count_, kTileRows)), 64);
      for (int64_t point = 0; point < kPatchSize; ++point, tile.panel += channels_ * width) {
        tile.prefetch = reinterpret_cast<uintptr_t>(tile.panel + channels_ * width);
        for (int64_t square = 0; square < count_; square += kTileRows) {
          tile.left_offset = point * patches_step_ + square * channels_;
          tile.sums = products_ + point * products_step_ + square * kFeaturesAtOnce + feature;
          kernel.Choose(kernel.multiply, std::min(kTileRows, count_ - square), tile.columns)(tile);
          tile.prefetch += tile.prefetch_step * channels_;
        }
      }
    }
  }

  // Returns whether all the sums are finite.
  bool Write(float* output, int64_t features, const PostOps<float>& post_ops) const {
    std::array<float, kFeaturesAtOnce> discarded;
    bool finite = true;
    for (int64_t i = 0; i < count_; ++i) {
      const auto [image, y, x] = CornerOf(first_ + i);
      std::array<Target, 4> targets{};
      for (int64_t point = 0; point < 4; ++point) {
        const int64_t pixel = PixelIn(output_, image, y + point / 2, x + point % 2);
        targets[point] =
            pixel < 0 ? Target{discarded.data(), nullptr}
                      : Target{output + pixel * output_.shape[1], post_ops.From(pixel, 0).addend};
      }
      finite &= TransformProducts(products_ + i * kFeaturesAtOnce, products_step_, features,
                                  post_ops, targets);
    }
    return finite;
  }

 private:
  std::array<int64_t, 3> CornerOf(int64_t square) const {
    const int64_t down = CeilDiv(output_.shape[2], 2);
    const int64_t across = CeilDiv(output_.shape[3], 2);
    return {square / across / down, square / across % down * 2, square % across * 2};
  }

  // Negative for a pixel outside the image.
  static int64_t PixelIn(const schedule::View& view, int64_t image, int64_t y, int64_t x) {
    const bool inside = y >= 0 && y < view.shape[2] && x >= 0 && x < view.shape[3];
    return inside ? (image * view.shape[2] + y) * view.shape[3] + x : -1;
  }

  const schedule::View& input_;
  const schedule::View& output_;
  const prim::SlidingWindow& window_;
  int64_t channels_;
  int64_t patches_step_;
  int64_t products_step_;
  float* patches_;   // [point][square][channel]
  float* products_;  // [point][square][feature]
  float* zeros_;
  int64_t first_ = 0;
  int64_t count_ = 0;
};

}  // namespace

// With fewer channels or squares, the transforms or the larger weight cost more than they save.
bool SuitsWinograd(const schedule::Step& step, const prim::Conv& kernel) {
  const auto enough = [](int64_t channels) { return channels >= 32 && channels % kLanes == 0; };
  const prim::SlidingWindow& window = kernel.window;
  return step.output.dtype == DType::kFloat32 && kernel.groups == 1 &&
         window.sizes == Shape{3, 3} && window.strides == Shape{1, 1} &&
         window.dilations == Shape{1, 1} && enough(step.inputs[0].shape[1]) &&
         enough(step.output.shape[1]) && CountSquares(step.output.shape) >= 16;
}

Task MakeWinogradConv(const schedule::Step& step, const prim::SlidingWindow& window,
                      Constant& weight, Task direct) {
  const int64_t channels = step.inputs[0].shape[1];
  const int64_t features = step.output.shape[1];
  const int64_t pixels = ElementCount(step.output.shape) / features;
  const int64_t bytes =
      Microkernels<float>()[0].Padded(features) * kPatchSize * channels * kFloatBytes;
  const auto transform = [features, channels](const std::byte* original, std::byte* panels) {
    TransformFilters(original, features, channels, AsFloats(panels));
  };
  const auto transformed =
      weight.Packed(Format("Winograd {} {} {}", step.inputs[1].offset, features, channels),
                    step.inputs[1], {bytes, transform});

  // Each block of squares reads the whole weight, so a larger weight gets larger blocks.
  const int64_t squares = CountSquares(step.output.shape);
  const int64_t largest = std::clamp<int64_t>(channels / 2, 4 * kTileRows, 9 * kTileRows);
  const int64_t block = CeilDiv(CeilDiv(squares, CeilDiv(squares, largest)), kTileRows) * kTileRows;
  const int64_t parts = CeilDiv(features, kFeaturesAtOnce);
  // On a large image, transforming the filters pays for itself in the first run.
  if (squares >= 128) {
    transformed->PackNow();
  }

  return [=, &step, &window, epilogue = Epilogue(step), direct = std::move(direct)](
             Addresses inputs, std::byte* output) {
    const auto run_direct = [&] {
      std::vector<const std::byte*> operands(inputs.begin(), inputs.end());
      operands[1] = transformed->Unpacked();
      direct(operands, output);
    };
    const float* filters = AsFloats(transformed->Use());
    if (filters == nullptr) {
      run_direct();
      return;
    }
    const PostOps<float> post_ops = epilogue.PostOpsAt(inputs);
    std::atomic<bool> finite = true;
    const auto run = [&](int64_t begin, int64_t end) {
      WinogradWorker worker(step, window, block);
      for (int64_t job = begin; job < end; ++job) {
        ThrowIfCancelled();
        const int64_t square = job / parts * block;
        const int64_t feature = job % parts * kFeaturesAtOnce;
        const int64_t count = std::min(kFeaturesAtOnce, features - feature);
        if (job == begin || feature == 0) {
          worker.Read(AsFloats(inputs[0]), square, std::min(block, squares - square));
        }
        worker.Multiply(filters + feature * kPatchSize * channels, count);
        if (!worker.Write(AsFloats(output) + feature, count, post_ops.From(0, feature))) {
          finite = false;
        }
      }
    };
    ParallelFor(CeilDiv(squares, block) * parts, 1, std::ref(run));
    // The transforms subtract, and so may have turned an infinity into NaN.
    if (!finite) {
      run_direct();
    } else if (epilogue.has_rest()) {
      const auto run_rest = [&](int64_t begin, int64_t end) {
        epilogue.RunRest(inputs, output, {begin, end, 0, features});
      };
      ParallelFor(pixels, kElementsPerThread / features, std::ref(run_rest));
    }
  };
}

}  // namespace gconv::cpu
