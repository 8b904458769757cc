// A fused program runs a tile at a time: each operation, or chain of them, is one loop over a tile,
// and the intermediate tiles stay in the first-level cache. A tile is part of the last two axes.

#include "backends/cpu/elementwise.h"

#include <algorithm>
#include <array>

#include "base/dtype.h"
#include "base/multi_index.h"
#include "base/overloaded.h"
#include "base/parallel.h"

namespace gconv::cpu {
namespace {

constexpr int64_t kTileElements = 1024;
constexpr int64_t kVectorElements = 16;

bool IsPacked(Pitch pitch, Extent tile) {
  return pitch.column == 1 && (tile.rows == 1 || pitch.row == tile.columns);
}

}  // namespace

// One thread's run of the program over some tiles.
class FusedElementwise::Evaluator {
 public:
  Evaluator(const FusedElementwise& fused, Addresses inputs, std::byte* output)
      : fused_(fused), inputs_(inputs), output_(output) {
    thread_local const std::shared_ptr<std::byte> memory =
        Allocate(schedule::kMaxInstructions * kTileElements * sizeof(int64_t));
    std::byte* next = memory.get();
    for (size_t i = 0; i < fused.operations_.size(); ++i) {
      const TileOperation& operation = fused.operations_[i];
      registers_[i] = {.buffer = next};
      next += std::holds_alternative<TileOperation::Unused>(operation.action)
                  ? 0
                  : kTileElements * operation.width;
    }
  }

  void Run(Extent tile, std::span<const int64_t> origin) {
    const std::vector<TileOperation>& operations = fused_.operations_;
    const Pitch pitch = fused_.output_.pitch;
    const int64_t count = tile.rows * tile.columns;
    const size_t last = operations.size() - 1;
    std::byte* const target =
        output_ + Dot(origin, fused_.output_.strides) * operations[last].width;
    for (size_t i = 0; i <= last; ++i) {
      const TileOperation& operation = operations[i];
      Register& result = registers_[i];
      std::byte* const place = i == last && IsPacked(pitch, tile) ? target : result.buffer;
      if (const auto* call = std::get_if<TileOperation::Call>(&operation.action)) {
        const auto& [op, from] = call->apply;
        ApplyElementwise(op, call->from, operation.dtype, count,
                         {Value(from[0]), Value(from[1]), Value(from[2])}, place);
        result.value = place;
      } else if (const auto* chain = std::get_if<TileOperation::Linked>(&operation.action)) {
        RunChain(*chain, operation.dtype, count, place);
        result.value = place;
      } else if (const auto* literal = std::get_if<schedule::Literal>(&operation.action)) {
        Fetch(i, {1, count}, literal->bytes.data(), {0, 0});
      } else if (const auto* load = std::get_if<schedule::Load>(&operation.action)) {
        const Placement& input = fused_.inputs_[load->input];
        const std::byte* source =
            inputs_[load->input] + Dot(origin, input.strides) * operation.width;
        if (i == last) {
          CopyMatrix(operation.width, tile, source, input.pitch, target, pitch);
          return;
        }
        Fetch(i, tile, source, input.pitch);
      }
    }
    if (Value(last) != target) {
      CopyMatrix(operations[last].width, tile, Value(last), {tile.columns, 1}, target, pitch);
    }
  }

 private:
  struct Register {
    std::byte* buffer;
    const std::byte* value;
    // What was last fetched.
    const std::byte* source;
    Extent tile;
  };

  const std::byte* Value(size_t i) const { return registers_[i].value; }

  void RunChain(const TileOperation::Linked& chain, DType dtype, int64_t count, std::byte* place) {
    const Overloaded address = {[](std::monostate) -> const float* { return nullptr; },
                                [&](size_t tile) { return AsFloats(Value(tile)); },
                                [](const float& number) { return &number; },
                                [&](schedule::Load load) { return AsFloats(inputs_[load.input]); }};
    for (size_t i = 0; i < chain.links.size(); ++i) {
      const auto& [kind, operand] = chain.links[i];
      links_[i] = {kind, !std::holds_alternative<size_t>(operand), std::visit(address, operand)};
    }
    ChainLoops()[0]({chain.from, dtype, std::span(links_).first(chain.links.size()), count,
                     Value(chain.source), place});
  }

  void Fetch(size_t i, Extent tile, const std::byte* source, Pitch pitch) {
    Register& result = registers_[i];
    // A literal or a bias is the same from one tile to the next.
    if (result.source == source && result.tile == tile) {
      return;
    }
    result = {result.buffer, source, source, tile};
    if (!IsPacked(pitch, tile)) {
      CopyMatrix(fused_.operations_[i].width, tile, source, pitch, result.buffer,
                 {tile.columns, 1});
      result.value = result.buffer;
    }
  }

  const FusedElementwise& fused_;
  Addresses inputs_;
  std::byte* output_;
  std::array<Register, schedule::kMaxInstructions> registers_;
  std::array<ChainLink, schedule::kMaxInstructions> links_;
};

FusedElementwise::FusedElementwise(std::span<const schedule::Instruction> program,
                                   std::span<const schedule::View> inputs,
                                   const schedule::View& output)
    : operations_(TileOperationsOf(program, inputs)),
      output_(PlacementOf(output)),
      shape_(output.shape) {
  std::ranges::transform(inputs, std::back_inserter(inputs_), PlacementOf);
  transposes_ = std::ranges::any_of(inputs_, [](const Placement& input) {
    return input.pitch.row == 1 && input.pitch.column > 1;
  });
}

FusedElementwise::Placement FusedElementwise::PlacementOf(const schedule::View& view) {
  const size_t rank = view.strides.size();
  return {view.strides, {rank > 1 ? view.strides[rank - 2] : 0, view.strides[rank - 1]}};
}

// Long rows are cut into equal parts, rounded up to whole vectors. A tile that is read down its
// columns is tall enough to use the whole of each cache line.
Extent FusedElementwise::LargestTile(int64_t columns) const {
  const int64_t parts = CeilDiv(columns, kTileElements / (transposes_ ? kVectorElements : 1));
  if (parts > 1) {
    columns = CeilDiv(CeilDiv(columns, parts), kVectorElements) * kVectorElements;
  }
  return {kTileElements / columns, columns};
}

void FusedElementwise::Run(Addresses inputs, std::byte* output) const {
  const size_t rank = shape_.size();
  const Extent whole = {rank > 1 ? shape_[rank - 2] : 1, shape_.back()};
  const Extent most = LargestTile(whole.columns);
  const int64_t across = CeilDiv(whole.columns, most.columns);
  const int64_t down = CeilDiv(whole.rows, most.rows);
  const auto run = [&](int64_t begin, int64_t end) {
    Evaluator evaluator(*this, inputs, output);
    // `origin` has a spare axis at the front, which takes the row index of a tensor of rank 1.
    std::array<int64_t, kMaxRank + 1> origin{};
    for (int64_t number = begin; number < end; ++number) {
      const int64_t column = origin[rank] = number % across * most.columns;
      const int64_t row = origin[rank - 1] = number / across % down * most.rows;
      for (int64_t axis = std::ssize(shape_) - 3, rest = number / across / down; axis >= 0;
           --axis) {
        origin[axis + 1] = rest % shape_[axis];
        rest /= shape_[axis];
      }
      evaluator.Run(
          {std::min(most.rows, whole.rows - row), std::min(most.columns, whole.columns - column)},
          std::span(origin).subspan(1, rank));
    }
  };
  const int64_t matrices = ElementCount(shape_) / whole.rows / whole.columns;
  ParallelFor(matrices * down * across, kElementsPerThread / kTileElements, std::ref(run));
}

void FusedElementwise::RunOn(Block block, Addresses inputs, std::byte* output) const {
  Evaluator evaluator(*this, inputs, output);
  const Extent most = LargestTile(block.end_column - block.first_column);
  for (int64_t row = block.first_row; row < block.end_row; row += most.rows) {
    for (int64_t column = block.first_column; column < block.end_column; column += most.columns) {
      evaluator.Run({std::min(most.rows, block.end_row - row),
                     std::min(most.columns, block.end_column - column)},
                    std::array{row, column});
    }
  }
}

Task MakeElementwise(const schedule::Step& step, const schedule::Elementwise& kernel) {
  return [fused = FusedElementwise(kernel.program, step.inputs, step.output)](
             Addresses inputs, std::byte* output) { fused.Run(inputs, output); };
}

}  // namespace gconv::cpu
