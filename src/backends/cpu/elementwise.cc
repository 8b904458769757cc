// A fused program runs a tile at a time: each instruction is one vectorised loop over a tile, and
// the intermediate tiles stay in the first-level cache.

#include "backends/cpu/elementwise.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/vector.h"
#include "base/dtype.h"
#include "base/odometer.h"
#include "base/parallel.h"

namespace gconv::cpu {
namespace {

constexpr int64_t kTileElements = 512;
constexpr int64_t kRegisterBytes = kTileElements * sizeof(int64_t);

// Part of one row, or several whole rows, of the last two axes.
struct Tile {
  int64_t rows;
  int64_t columns;

  bool operator==(const Tile&) const = default;
};

// The distances between a tile's elements, counted in elements.
struct Pitch {
  int64_t row;
  int64_t column;
};

Pitch PitchOf(const plan::View& view) {
  const size_t rank = view.strides.size();
  return {rank > 1 ? view.strides[rank - 2] : 0, view.strides[rank - 1]};
}

bool IsPacked(Pitch pitch, Tile tile) {
  return pitch.column == 1 && (tile.rows == 1 || pitch.row == tile.columns);
}

template <typename T>
void CopyElements(Tile tile, const std::byte* source, Pitch from, std::byte* target, Pitch to) {
  constexpr int64_t kWidth = sizeof(T);
  for (int64_t row = 0; row < tile.rows; ++row) {
    const std::byte* read = source + row * from.row * kWidth;
    std::byte* write = target + row * to.row * kWidth;
    if (from.column == 1 && to.column == 1) {
      std::memcpy(write, read, tile.columns * kWidth);
    } else if (from.column == 0 && to.column == 1) {
      T element;
      std::memcpy(&element, read, kWidth);
      std::fill_n(reinterpret_cast<T*>(write), tile.columns, element);
    } else {
      for (int64_t column = 0; column < tile.columns; ++column) {
        std::memcpy(write + column * to.column * kWidth, read + column * from.column * kWidth,
                    kWidth);
      }
    }
  }
}

void CopyTile(DType dtype, Tile tile, const std::byte* source, Pitch from, std::byte* target,
              Pitch to) {
  switch (ByteWidth(dtype)) {
    case 1:
      return CopyElements<uint8_t>(tile, source, from, target, to);
    case 2:
      return CopyElements<uint16_t>(tile, source, from, target, to);
    case 4:
      return CopyElements<uint32_t>(tile, source, from, target, to);
    default:
      return CopyElements<uint64_t>(tile, source, from, target, to);
  }
}

// Long rows are cut into equal parts, rounded up to whole vectors.
Tile LargestTile(int64_t columns) {
  const int64_t parts = Ceil(columns, kTileElements);
  return parts == 1 ? Tile{kTileElements / columns, columns}
                    : Tile{1, Ceil(Ceil(columns, parts), 16) * 16};
}

// Cuts a shape into tiles, numbered in row-major order.
class Tiling {
 public:
  explicit Tiling(const Shape& shape) : shape_(shape), steps_(shape.size(), 1) {
    const Tile most = LargestTile(shape.back());
    steps_.back() = most.columns;
    if (shape.size() > 1) {
      steps_[shape.size() - 2] = most.rows;
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      counts_.push_back(Ceil(shape[axis], steps_[axis]));
    }
  }

  int64_t count() const { return ElementCount(counts_); }

  // The extent of a tile. `origin` receives the position of its first element.
  Tile Locate(int64_t number, std::span<int64_t> origin) const {
    for (size_t axis = shape_.size(); axis-- > 0;) {
      origin[axis] = number % counts_[axis] * steps_[axis];
      number /= counts_[axis];
    }
    const auto extent = [&](size_t axis) {
      return std::min(steps_[axis], shape_[axis] - origin[axis]);
    };
    return {shape_.size() > 1 ? extent(shape_.size() - 2) : 1, extent(shape_.size() - 1)};
  }

 private:
  Shape shape_;
  Shape steps_;
  Shape counts_;
};

// One thread's run of a program over some tiles.
class Machine {
 public:
  Machine(const plan::Step& step, Addresses inputs, std::byte* output)
      : step_(step),
        program_(std::get<plan::Elementwise>(step.kernel).program),
        inputs_(inputs),
        output_(output) {
    thread_local const std::shared_ptr<std::byte> registers =
        Allocate(plan::kMaxInstructions * kRegisterBytes);
    std::byte* next = registers.get();
    for (size_t i = 0; i < program_.size(); ++i) {
      registers_[i] = next;
      next += kTileElements * ByteWidth(program_[i].dtype);
    }
  }

  void Run(Tile tile, std::span<const int64_t> origin) {
    const auto offset = [&](const plan::View& view) {
      return Dot(origin, view.strides) * ByteWidth(view.dtype);
    };
    std::byte* target = output_ + offset(step_.output);
    const bool direct = IsPacked(PitchOf(step_.output), tile);
    const size_t last = program_.size() - 1;
    for (size_t i = 0; i <= last; ++i) {
      const auto& action = program_[i].action;
      if (const auto* load = std::get_if<plan::Load>(&action)) {
        const plan::View& view = step_.inputs[load->input];
        Fetch(i, tile, inputs_[load->input] + offset(view), PitchOf(view));
      } else if (const auto* literal = std::get_if<plan::Literal>(&action)) {
        Fetch(i, tile, literal->bytes.data(), {0, 0});
      } else {
        Apply(i, tile, i == last && direct ? target : registers_[i]);
      }
    }
    if (values_[last] != target) {
      CopyTile(step_.output.dtype, tile, values_[last], {tile.columns, 1}, target,
               PitchOf(step_.output));
    }
  }

 private:
  void Fetch(size_t i, Tile tile, const std::byte* source, Pitch pitch) {
    // A literal or a bias is the same from one tile to the next.
    if (fetched_[i] == std::pair(source, tile)) {
      return;
    }
    fetched_[i] = {source, tile};
    values_[i] = source;
    if (!IsPacked(pitch, tile)) {
      CopyTile(program_[i].dtype, tile, source, pitch, registers_[i], {tile.columns, 1});
      values_[i] = registers_[i];
    }
  }

  void Apply(size_t i, Tile tile, std::byte* result) {
    const auto& [op, from] = std::get<plan::Apply>(program_[i].action);
    const std::array operands = {values_[from[0]], values_[from[1]], values_[from[2]]};
    const DType dtype = program_[from[InfoOf(op).arity - 1]].dtype;
    MapElements(op, dtype, program_[i].dtype, tile.rows * tile.columns, operands, result);
    values_[i] = result;
  }

  const plan::Step& step_;
  std::span<const plan::Instruction> program_;
  Addresses inputs_;
  std::byte* output_;
  std::array<std::byte*, plan::kMaxInstructions> registers_{};
  std::array<const std::byte*, plan::kMaxInstructions> values_{};
  std::array<std::pair<const std::byte*, Tile>, plan::kMaxInstructions> fetched_{};
};

}  // namespace

void RunOnBlock(const plan::Step& step, Addresses inputs, std::byte* output, Block block) {
  Machine machine(step, inputs, output);
  const Tile most = LargestTile(block.end_column - block.first_column);
  for (int64_t row = block.first_row; row < block.end_row; row += most.rows) {
    for (int64_t column = block.first_column; column < block.end_column; column += most.columns) {
      machine.Run({std::min(most.rows, block.end_row - row),
                   std::min(most.columns, block.end_column - column)},
                  std::array{row, column});
    }
  }
}

Task MakeElementwise(const plan::Step& step) {
  return [&step, tiling = Tiling(step.output.shape)](Addresses inputs, std::byte* output) {
    const auto run = [&](int64_t begin, int64_t end) {
      Machine machine(step, inputs, output);
      std::array<int64_t, kMaxRank> position{};
      const auto origin = std::span(position).first(step.output.shape.size());
      for (int64_t number = begin; number < end; ++number) {
        machine.Run(tiling.Locate(number, origin), origin);
      }
    };
    ParallelFor(tiling.count(), kElementsPerThread / kTileElements, std::ref(run));
  };
}

}  // namespace gconv::cpu
