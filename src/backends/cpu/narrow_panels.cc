// Packs a narrow weight into the panels that narrow_kernel.h describes.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "backends/cpu/narrow_gemm.h"
#include "base/elements.h"
#include "base/parallel.h"
#include "prim/levels.h"

namespace gconv::cpu {
namespace {

constexpr int64_t kWordBytes = sizeof(uint32_t);

// The kernels want a quantised weight unsigned, and an integer one signed.
uint32_t SignBitsToFlip(const NarrowWeight& weight) {
  const bool is_signed = KindOf(weight.dtype) == DTypeKind::kSigned;
  if (!IsInteger(weight.dtype) || is_signed != HasScales(weight.format)) {
    return 0;
  }
  return BitWidth(weight.dtype) == 4 ? 0x88888888 : 0x80808080;
}

class PanelPacker {
 public:
  PanelPacker(const NarrowWeight& weight, const WeightParts& parts, int64_t width)
      : weight_(weight),
        parts_(parts),
        width_(width),
        bits_(BitWidth(weight.dtype)),
        per_word_(ElementsPerWord(weight.format)),
        sign_bits_(SignBitsToFlip(weight)) {}

  void Pack(int64_t first_column, std::byte* panel) const {
    std::fill_n(panel, weight_.PanelBytes(width_), std::byte{0});
    for (int64_t i = 0; i < std::min(width_, weight_.columns - first_column); ++i) {
      PackColumn(first_column + i, i, panel);
    }
  }

 private:
  uint32_t Word(int64_t column, int64_t tap, int64_t first) const {
    const int64_t index = column * weight_.column_step + tap + first * weight_.row_step;
    const int64_t count = std::min<int64_t>(per_word_, weight_.depth - first);
    uint32_t word = 0;
    if (weight_.row_step == 1 && count == per_word_ && index * bits_ % 8 == 0) {
      std::memcpy(&word, parts_[0] + index * bits_ / 8, sizeof(word));
      return word ^ sign_bits_;
    }
    for (int64_t i = 0; i < count; ++i) {
      const int64_t at = index + i * weight_.row_step;
      uint16_t element = 0;
      if (bits_ == 16) {
        std::memcpy(&element, parts_[0] + at * 2, sizeof(element));
      } else {
        element = prim::LevelBits(parts_[0], bits_, at);
      }
      word |= uint32_t{element} << i * bits_;
    }
    return word ^ sign_bits_;
  }

  double Parameter(size_t part, const BlockParameters& layout, int64_t column,
                   int64_t block) const {
    const int64_t index = column * layout.column_step + block * layout.block_step;
    double number = 0;
    LoadElements<double>(layout.dtype, parts_[part] + index * ByteWidth(layout.dtype),
                         {&number, 1});
    return number;
  }

  void PackColumn(int64_t column, int64_t place, std::byte* panel) const {
    const int64_t step_bytes = width_ * kWordBytes;
    const auto append = [&](auto word) {
      std::memcpy(panel + place * kWordBytes, &word, kWordBytes);
      panel += step_bytes;
    };
    uint32_t sum = 0;
    for (int64_t block = 0; block < weight_.taps * weight_.blocks(); ++block) {
      const int64_t start = block % weight_.blocks() * weight_.block_size;
      const int64_t tap = block / weight_.blocks();
      for (int64_t k = start; k < start + weight_.block_size; k += per_word_) {
        const uint32_t word = Word(column, tap, k);
        if (weight_.format == NarrowFormat::kFloat16) {
          const auto halves = std::bit_cast<std::array<uint16_t, 2>>(word);
          std::memcpy(panel + place * 2, halves.data(), 2);
          std::memcpy(panel + (width_ + place) * 2, &halves[1], 2);
          panel += step_bytes;
          continue;
        }
        append(word);
        if (weight_.format == NarrowFormat::kIntegers) {
          const auto levels = std::bit_cast<std::array<int8_t, 4>>(word);
          sum = std::accumulate(levels.begin(), levels.end(), sum);
        }
      }
      if (HasScales(weight_.format)) {
        append(static_cast<float>(Parameter(1, weight_.scales, column, block)));
      }
    }
    if (weight_.format == NarrowFormat::kIntegers) {
      append(sum);
    }
    for (int64_t block = 0; weight_.zero_points && block < weight_.blocks(); ++block) {
      panel[block * width_ + place] = static_cast<std::byte>(
          static_cast<int>(Parameter(2, *weight_.zero_points, column, block)));
    }
  }

  const NarrowWeight& weight_;
  const WeightParts& parts_;
  int64_t width_;
  int bits_;
  int per_word_;
  uint32_t sign_bits_;
};

}  // namespace

int64_t NarrowWeight::PanelBytes(int64_t width) const {
  constexpr int64_t kAlignment = 64;
  const bool has_last_row = HasScales(format) || format == NarrowFormat::kIntegers;
  const int64_t rows = blocks() * (taps * steps() + (has_last_row ? 1 : 0));
  const int64_t bytes = width * (rows * kWordBytes + (zero_points ? blocks() : 0));
  return CeilDiv(bytes, kAlignment) * kAlignment;
}

std::function<int64_t(int64_t)> NarrowWordLocator(const NarrowWeight& weight, int64_t width) {
  if (weight.format == NarrowFormat::kFloat16 || SignBitsToFlip(weight) != 0 || weight.taps != 1 ||
      weight.row_step != 1 || weight.column_step != weight.depth ||
      weight.depth % weight.block_size != 0) {
    return nullptr;
  }
  return [width, steps = weight.steps(), words = weight.blocks() * weight.steps(),
          panel_bytes = weight.PanelBytes(width)](int64_t offset) {
    const auto [column, word] = std::div(offset / kWordBytes, words);
    const int64_t row = word + word / steps;  // Each earlier block has a row of scales.
    return column / width * panel_bytes + (row * width + column % width) * kWordBytes;
  };
}

void PackNarrowPanels(const NarrowWeight& weight, const WeightParts& parts, int64_t width,
                      std::byte* panels) {
  const PanelPacker packer(weight, parts, width);
  ParallelFor(CeilDiv(weight.columns, width), 1, [&](int64_t begin, int64_t end) {
    for (int64_t panel = begin; panel < end; ++panel) {
      ThrowIfCancelled();
      packer.Pack(panel * width, panels + panel * weight.PanelBytes(width));
    }
  });
}

}  // namespace gconv::cpu
