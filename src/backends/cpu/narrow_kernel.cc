#include "backends/cpu/narrow_kernel.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <utility>
#include <vector>

#include "backends/cpu/instruction_sets.h"
#include "backends/cpu/vector_math.h"

namespace gconv::cpu {
namespace {

// A rounded block needs two sets of sums, so its tiles are half as wide.
template <typename Isa>
constexpr int VectorsOf(NarrowFormat format) {
  return HasRoundedRows(format) ? Isa::kVectors / 2 : Isa::kVectors;
}

template <typename T>
T ReadAs(const std::byte* address) {
  T value;
  std::memcpy(&value, address, sizeof(value));
  return value;
}

// NOLINTBEGIN(modernize-avoid-c-arrays): a template argument would lose a vector's attribute.
template <typename Isa, NarrowFormat Format, int Rows>
class NarrowLoop {
 public:
  static void Run(const NarrowTile& tile) {
    if constexpr (Format == NarrowFormat::kIntegers) {
      MultiplyIntegers(tile);
    } else if constexpr (HasRoundedRows(Format)) {
      MultiplyRounded(tile);
    } else {
      MultiplyFloats(tile);
    }
  }

 private:
  using Floats = Isa::Floats;
  using Ints = Isa::Ints;
  using Words = Isa::Words;
  static constexpr int kVectors = VectorsOf<Isa>(Format);
  static constexpr int kPerWord = ElementsPerWord(Format);
  static constexpr int kBits = 32 / kPerWord;
  static constexpr int64_t kWidth = kVectors * Isa::kLanes;
  static constexpr int64_t kStepBytes = kVectors * Isa::kBytes;
  // How far ahead the panels are fetched from memory.
  static constexpr int64_t kPrefetchBytes = 4096;

  template <typename Vector>
  static void LoadStep(Vector (&vectors)[kVectors], const std::byte*& panel) {
    Unroll<kVectors>([&](int i) {
      if (i * Isa::kBytes % 64 == 0) {
        const uintptr_t ahead = reinterpret_cast<uintptr_t>(panel) + kPrefetchBytes;
        // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past any object.
        __builtin_prefetch(reinterpret_cast<const void*>(ahead));
      }
      std::memcpy(&vectors[i], panel, Isa::kBytes);
      panel += Isa::kBytes;
    });
  }

  static void LoadZeroPoints(const NarrowTile& tile, int64_t block, Ints (&zeros)[kVectors]) {
    const std::byte* row =
        tile.panel + tile.blocks * (tile.steps + 1) * kStepBytes + block * kWidth;
    Unroll<kVectors>([&](int i) { Isa::LoadBytes(zeros[i], row + i * Isa::kLanes); });
  }

  template <typename Vector>
  static void Store(const NarrowTile& tile, const Vector (&sums)[Rows * kVectors]) {
    float* const target = tile.sums;
    Unroll<Rows * kVectors>([&](int i) {
      const Vector sum = sums[i];
      std::memcpy(target + i * Isa::kLanes, &sum, Isa::kBytes);
    });
  }

  static void MultiplyFloats(const NarrowTile& tile) {
    Floats sums[Rows * kVectors] = {};
    const float* left[Rows];
    Unroll<Rows>([&](int row) {
      left[row] = reinterpret_cast<const float*>(tile.left[row] + tile.left_offset);
    });
    const std::byte* panel = tile.panel;
    for (int64_t block = 0, k = 0; block < tile.blocks; ++block) {
      const std::byte* const end = panel + tile.steps * kStepBytes;
      Floats scales[kVectors] = {};
      Ints zeros[kVectors] = {};
      if constexpr (HasScales(Format)) {
        const std::byte* row = end;
        LoadStep(scales, row);
        Unroll<kVectors>([&](int i) { zeros[i] += 1 << (kBits - 1); });
        if (tile.has_zero_points) {
          LoadZeroPoints(tile, block, zeros);
        }
      }
      for (; panel != end; k += kPerWord) {
        const std::byte* const step = panel;
        Words words[kVectors];
        LoadStep(words, panel);
        Unroll<kPerWord * kVectors>([&](int number) {
          const int part = number / kVectors;
          const int i = number % kVectors;
          Floats weights;
          if constexpr (Format == NarrowFormat::kFloat16) {
            Isa::Widen(Float16{}, weights, step + number * Isa::kBytes / 2);
          } else if constexpr (Format == NarrowFormat::kBFloat16) {
            weights = reinterpret_cast<Floats>(part == 0 ? words[i] << 16 : words[i] & 0xffff0000);
          } else {
            const auto levels =
                reinterpret_cast<Ints>(words[i] >> part * kBits & ((1 << kBits) - 1));
            weights = __builtin_convertvector(levels - zeros[i], Floats) * scales[i];
          }
          Unroll<Rows>([&](int row) { sums[row * kVectors + i] += left[row][k + part] * weights; });
        });
      }
      panel += HasScales(Format) ? kStepBytes : 0;
    }
    Store(tile, sums);
  }

  // Adds the products of one step of the panel, and of the levels at `offset` in each row.
  static void AddRoundedStep(const std::byte* const (&left)[Rows], int64_t offset,
                             const std::byte*& panel, Ints (&dots)[Rows * kVectors]) {
    Words words[kVectors];
    LoadStep(words, panel);
    Unroll<kPerWord / 4 * Rows>([&](int number) {
      const int nibble = number / Rows;
      const int row = number % Rows;
      Words levels;
      Isa::Splat(levels, ReadAs<uint32_t>(left[row] + offset + 4 * nibble));
      Unroll<kVectors>([&](int i) {
        if constexpr (kBits == 4) {
          Isa::DotSmall(dots[row * kVectors + i], words[i] >> 4 * nibble & 0x0f0f0f0f, levels);
        } else {
          Isa::Dot(dots[row * kVectors + i], words[i], levels);
        }
      });
    });
  }

  static void MultiplyRounded(const NarrowTile& tile) {
    Floats sums[Rows * kVectors] = {};
    const std::byte* left[Rows];
    Unroll<Rows>([&](int row) { left[row] = tile.left[row] + tile.left_offset; });
    const std::byte* panel = tile.panel;
    for (int64_t block = 0, offset = 0; block < tile.blocks; ++block) {
      const int64_t header = offset;
      Ints dots[Rows * kVectors];
      Unroll<Rows * kVectors>([&](int i) {
        Words sum;
        Isa::Splat(sum, ReadAs<uint32_t>(left[i / kVectors] + header +
                                         offsetof(RoundedBlock, negated_sum)));
        dots[i] = reinterpret_cast<Ints>(sum);
      });
      if (tile.has_zero_points) {
        Ints zeros[kVectors];
        LoadZeroPoints(tile, block, zeros);
        Unroll<Rows * kVectors>([&](int i) { dots[i] *= zeros[i % kVectors]; });
      } else {
        Unroll<Rows * kVectors>([&](int i) { dots[i] *= 1 << (kBits - 1); });
      }
      offset += sizeof(RoundedBlock);
      for (const int64_t end = offset + tile.steps * kPerWord; offset != end; offset += kPerWord) {
        AddRoundedStep(left, offset, panel, dots);
      }
      Floats scales[kVectors];
      LoadStep(scales, panel);
      Unroll<Rows * kVectors>([&](int i) {
        const auto scale =
            ReadAs<float>(left[i / kVectors] + header + offsetof(RoundedBlock, scale));
        sums[i] += __builtin_convertvector(dots[i], Floats) * (scales[i % kVectors] * scale);
      });
    }
    Store(tile, sums);
  }

  static void MultiplyIntegers(const NarrowTile& tile) {
    const std::byte* panel = tile.panel + tile.blocks * tile.steps * kStepBytes;
    Words words[kVectors];
    LoadStep(words, panel);
    Ints sums[Rows * kVectors];
    Unroll<Rows * kVectors>([&](int i) {
      sums[i] = reinterpret_cast<Ints>(words[i % kVectors] *
                                       static_cast<uint32_t>(-tile.left_zero_point));
    });
    panel = tile.panel;
    Words sign_bits;
    Isa::Splat(sign_bits, tile.left_sign_bits);
    for (int64_t tap = 0; tap < tile.blocks; ++tap) {
      const std::byte* left[Rows];
      Unroll<Rows>(
          [&](int row) { left[row] = tile.left[tap * kTileRows + row] + tile.left_offset; });
      for (int64_t k = 0; k < tile.steps * kPerWord; k += kPerWord) {
        LoadStep(words, panel);
        Unroll<Rows>([&](int row) {
          Words levels;
          Isa::Splat(levels, ReadAs<uint32_t>(left[row] + k));
          levels ^= sign_bits;
          Unroll<kVectors>([&](int i) { Isa::Dot(sums[row * kVectors + i], levels, words[i]); });
        });
      }
    }
    if (tile.rounds_to_float) {
      Unroll<Rows * kVectors>([&](int i) {
        sums[i] = reinterpret_cast<Ints>(__builtin_convertvector(sums[i], Floats));
      });
    }
    Store(tile, sums);
  }
};
// NOLINTEND(modernize-avoid-c-arrays)

template <NarrowFormat Format>
std::vector<NarrowKernel> ListNarrowKernels() {
  std::vector<NarrowKernel> kernels;
  const auto add = [&]<typename Isa>(Isa) {
    [&]<int... I>(std::integer_sequence<int, I...>) {
      kernels.push_back({VectorsOf<Isa>(Format) * Isa::kLanes,
                         {Isa::template Run<NarrowLoop<Isa, Format, I + 1>::Run, NarrowTile>...}});
    }(std::make_integer_sequence<int, kTileRows>());
  };
  if constexpr (HasRoundedRows(Format) || Format == NarrowFormat::kIntegers) {
    ForEachIntegerIsa(add);
  } else {
    ForEachFloatIsa(add);
  }
  return kernels;
}

}  // namespace

std::span<const NarrowKernel> NarrowKernels(NarrowFormat format) {
  using enum NarrowFormat;
  static const std::array kernels = {
      ListNarrowKernels<kFloat16>(),        ListNarrowKernels<kBFloat16>(),
      ListNarrowKernels<kBlocks4>(),        ListNarrowKernels<kBlocks8>(),
      ListNarrowKernels<kRoundedBlocks4>(), ListNarrowKernels<kRoundedBlocks8>(),
      ListNarrowKernels<kIntegers>()};
  return kernels.at(static_cast<size_t>(format));
}

[[GCONV_VECTORISED]] void QuantizeRow(NarrowFormat format, const float* x, int64_t blocks,
                                      int64_t block_size, std::byte* row) {
  using Floats [[gnu::vector_size(32)]] = float;
  using Ints [[gnu::vector_size(32)]] = int32_t;
  using Levels [[gnu::vector_size(32)]] = int8_t;
  constexpr int64_t kLanes = 8;
  constexpr float kHighest = 127;
  constexpr float kRounder = 0x1.8p23F;  // Adding this leaves the nearest integer in the low bits.
  for (int64_t block = 0; block < blocks; ++block, x += block_size) {
    // As integers, magnitudes keep their order, and NaN is the largest.
    Ints peaks = {};
    const auto raise = [&](const Ints& other) __attribute__((always_inline)) {
      peaks = other > peaks ? other : peaks;
    };
    for (int64_t i = 0; i < block_size; i += kLanes) {
      Ints bits;
      std::memcpy(&bits, x + i, sizeof(bits));
      raise(bits & INT32_MAX);
    }
    raise(__builtin_shufflevector(peaks, peaks, 4, 5, 6, 7, 0, 1, 2, 3));
    raise(__builtin_shufflevector(peaks, peaks, 2, 3, 0, 1, 6, 7, 4, 5));
    raise(__builtin_shufflevector(peaks, peaks, 1, 0, 3, 2, 5, 4, 7, 6));
    const float scale = reinterpret_cast<Floats>(peaks)[0] * (1 / kHighest);
    const float gain = scale >= std::numeric_limits<float>::min() ? 1 / scale : 0;
    Ints sums = {};
    for (int64_t i = 0; i < block_size; i += kLanes) {
      Floats numbers;
      std::memcpy(&numbers, x + i, sizeof(numbers));
      Ints levels = reinterpret_cast<Ints>(numbers * gain + kRounder) << 24 >> 24;
      sums += levels;
      if (format == NarrowFormat::kRoundedBlocks4) {
        levels = __builtin_shufflevector(levels, levels, 0, 2, 4, 6, 1, 3, 5, 7);
      }
      // Each half gathers its own four bytes, and the halves are then joined.
      const auto spread = reinterpret_cast<Levels>(levels);
      const auto halves = reinterpret_cast<Ints>(
          __builtin_shufflevector(spread, spread, 0, 4, 8, 12, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
                                  16, 20, 24, 28, 16, 16, 16, 16, 16, 16, 16, 16, 16, 16, 16, 16));
      const Ints joined = __builtin_shufflevector(halves, halves, 0, 4, 0, 0, 0, 0, 0, 0);
      std::memcpy(row + sizeof(RoundedBlock) + i, &joined, kLanes);
    }
    sums += __builtin_shufflevector(sums, sums, 4, 5, 6, 7, 0, 1, 2, 3);
    const RoundedBlock header = {scale, -(sums[0] + sums[1] + sums[2] + sums[3])};
    std::memcpy(row, &header, sizeof(header));
    row += sizeof(RoundedBlock) + block_size;
  }
}

[[GCONV_VECTORISED]] void StoreSums(const float* sums, int64_t width, int64_t rows, int64_t columns,
                                    const PostOps<float>& post_ops, float* result,
                                    int64_t result_step) {
  // An absent op has operands that change nothing.
  constexpr auto kRowOf = [](float number) {
    std::array<float, kMaxTileColumns> row{};
    row.fill(number);
    return row;
  };
  static constexpr std::array kOnes = kRowOf(1);
  static constexpr std::array kZeros = kRowOf(-0.0F);
  const float* scale = post_ops.scale != nullptr ? post_ops.scale : kOnes.data();
  const float* bias = post_ops.bias != nullptr ? post_ops.bias : kZeros.data();
  const float low = post_ops.low != nullptr ? *post_ops.low : -kInfinity;
  const float high = post_ops.high != nullptr ? *post_ops.high : kInfinity;
  for (int64_t row = 0; row < rows; ++row, sums += width, result += result_step) {
    const float* addend =
        post_ops.addend != nullptr ? post_ops.addend + row * post_ops.addend_step : kZeros.data();
    Fill(columns, result, [=](int64_t i) {
      const float value = sums[i] * scale[i] + bias[i] + addend[i];
      const float raised = value <= low ? low : value;
      return raised >= high ? high : raised;
    });
  }
}

}  // namespace gconv::cpu
