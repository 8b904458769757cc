// A fused program runs a tile at a time: each operation is one vectorised loop over a tile, and the
// intermediate tiles stay in the first-level cache. A tile is part of the last two axes.

#include "backends/cpu/elementwise.h"

#include <algorithm>
#include <array>

#include "base/dtype.h"
#include "base/multi_index.h"
#include "base/overloaded.h"
#include "base/parallel.h"
#include "schedule/instructions.h"

namespace gconv::cpu {
namespace {

using prim::ElementwiseOp;

constexpr int64_t kTileElements = 1024;
constexpr int64_t kVectorElements = 16;

struct RampStage {
  ElementwiseOp op;
  float Ramp::* number;
};

constexpr auto kRampStages = std::to_array<RampStage>({{ElementwiseOp::kMul, &Ramp::scale},
                                                       {ElementwiseOp::kAdd, &Ramp::shift},
                                                       {ElementwiseOp::kMax, &Ramp::low},
                                                       {ElementwiseOp::kMin, &Ramp::high}});

bool IsPacked(Pitch pitch, Extent tile) {
  return pitch.column == 1 && (tile.rows == 1 || pitch.row == tile.columns);
}

}  // namespace

// One thread's run of the program over some tiles.
class FusedMaps::Machine {
 public:
  Machine(const FusedMaps& maps, Addresses inputs, std::byte* output)
      : maps_(maps), inputs_(inputs), output_(output) {
    thread_local const std::shared_ptr<std::byte> memory =
        Allocate(schedule::kMaxInstructions * kTileElements * sizeof(int64_t));
    std::byte* next = memory.get();
    for (size_t i = 0; i < maps.operations_.size(); ++i) {
      const Operation& operation = maps.operations_[i];
      registers_[i] = {.own = next};
      next +=
          std::holds_alternative<Unused>(operation.action) ? 0 : kTileElements * operation.width;
    }
  }

  void Run(Extent tile, std::span<const int64_t> origin) {
    const std::vector<Operation>& operations = maps_.operations_;
    const Pitch pitch = maps_.output_.pitch;
    const int64_t count = tile.rows * tile.columns;
    const size_t last = operations.size() - 1;
    std::byte* const target = output_ + Dot(origin, maps_.output_.strides) * operations[last].width;
    for (size_t i = 0; i <= last; ++i) {
      const Operation& operation = operations[i];
      Register& result = registers_[i];
      std::byte* const place = i == last && IsPacked(pitch, tile) ? target : result.own;
      if (const auto* map = std::get_if<Map>(&operation.action)) {
        const auto& [op, from] = map->apply;
        MapElements(op, map->from, operation.dtype, count,
                    {Value(from[0]), Value(from[1]), Value(from[2])}, place);
        result.value = place;
      } else if (const auto* ramp = std::get_if<RampOf>(&operation.action)) {
        MapRamp(ramp->ramp, count, AsFloats(Value(ramp->operand)), AsFloats(place));
        result.value = place;
      } else if (const auto* literal = std::get_if<schedule::Literal>(&operation.action)) {
        Fetch(i, {1, count}, literal->bytes.data(), {0, 0});
      } else if (const auto* load = std::get_if<schedule::Load>(&operation.action)) {
        const Placement& input = maps_.inputs_[load->input];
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
    std::byte* own;
    const std::byte* value;
    // What was last fetched.
    const std::byte* source;
    Extent tile;
  };

  const std::byte* Value(size_t i) const { return registers_[i].value; }

  void Fetch(size_t i, Extent tile, const std::byte* source, Pitch pitch) {
    Register& result = registers_[i];
    // A literal or a bias is the same from one tile to the next.
    if (result.source == source && result.tile == tile) {
      return;
    }
    result = {result.own, source, source, tile};
    if (!IsPacked(pitch, tile)) {
      CopyMatrix(maps_.operations_[i].width, tile, source, pitch, result.own, {tile.columns, 1});
      result.value = result.own;
    }
  }

  const FusedMaps& maps_;
  Addresses inputs_;
  std::byte* output_;
  std::array<Register, schedule::kMaxInstructions> registers_;
};

FusedMaps::FusedMaps(std::span<const schedule::Instruction> program,
                     std::span<const schedule::View> inputs, const schedule::View& output)
    : output_(PlacementOf(output)), shape_(output.shape) {
  std::ranges::transform(inputs, std::back_inserter(inputs_), PlacementOf);
  transposes_ = std::ranges::any_of(inputs_, [](const Placement& input) {
    return input.pitch.row == 1 && input.pitch.column > 1;
  });
  using Action = decltype(Operation::action);
  const auto prepare = Overloaded{[&](const schedule::Apply& apply) -> Action {
                                    return Map{apply, program[OperandsOf(apply).back()].dtype};
                                  },
                                  [](const auto& other) -> Action { return other; }};
  operations_.reserve(program.size());
  for (const auto& [action, dtype] : program) {
    operations_.push_back({std::visit(prepare, action), dtype, ByteWidth(dtype)});
  }
  JoinRamps(program);
}

FusedMaps::Placement FusedMaps::PlacementOf(const schedule::View& view) {
  const size_t rank = view.strides.size();
  return {view.strides, {rank > 1 ? view.strides[rank - 2] : 0, view.strides[rank - 1]}};
}

void FusedMaps::JoinRamps(std::span<const schedule::Instruction> program) {
  std::array<size_t, schedule::kMaxInstructions> reads{};
  for (const schedule::Instruction& instruction : program) {
    for (const size_t operand : OperandsOf(instruction)) {
      ++reads[operand];
    }
  }
  for (size_t i = 0; i < program.size(); ++i) {
    const std::span operands = OperandsOf(program[i]);
    if (operands.size() != 2) {
      continue;
    }
    const ElementwiseOp op = std::get<schedule::Apply>(program[i].action).op;
    const size_t stage = std::ranges::find(kRampStages, op, &RampStage::op) - kRampStages.begin();
    const size_t side = NumberOf(program[operands[1]]) ? 1 : 0;
    const std::optional<float> number = NumberOf(program[operands[side]]);
    if (stage == kRampStages.size() || !number) {
      continue;
    }
    RampOf ramp = {operands[1 - side]};
    auto& earlier = operations_[ramp.operand].action;
    if (const auto* start = std::get_if<RampOf>(&earlier);
        start != nullptr && start->next_stage <= stage && reads[ramp.operand] == 1) {
      ramp = *start;
      earlier = Unused{};
    }
    ramp.ramp.*kRampStages[stage].number = *number;
    ramp.next_stage = stage + 1;
    operations_[i].action = ramp;
    if (--reads[operands[side]] == 0) {
      operations_[operands[side]].action = Unused{};
    }
  }
}

// Long rows are cut into equal parts, rounded up to whole vectors. A tile that is read down its
// columns is tall enough to use the whole of each cache line.
Extent FusedMaps::LargestTile(int64_t columns) const {
  const int64_t parts = Ceil(columns, kTileElements / (transposes_ ? kVectorElements : 1));
  if (parts > 1) {
    columns = Ceil(Ceil(columns, parts), kVectorElements) * kVectorElements;
  }
  return {kTileElements / columns, columns};
}

void FusedMaps::Run(Addresses inputs, std::byte* output) const {
  const size_t rank = shape_.size();
  const Extent whole = {rank > 1 ? shape_[rank - 2] : 1, shape_.back()};
  const Extent most = LargestTile(whole.columns);
  const int64_t across = Ceil(whole.columns, most.columns);
  const int64_t down = Ceil(whole.rows, most.rows);
  const auto run = [&](int64_t begin, int64_t end) {
    Machine machine(*this, inputs, output);
    // It has an axis to spare at the front, for the row of a tensor that has only one.
    std::array<int64_t, kMaxRank + 1> origin{};
    for (int64_t number = begin; number < end; ++number) {
      const int64_t column = origin[rank] = number % across * most.columns;
      const int64_t row = origin[rank - 1] = number / across % down * most.rows;
      for (int64_t axis = std::ssize(shape_) - 3, rest = number / across / down; axis >= 0;
           --axis) {
        origin[axis + 1] = rest % shape_[axis];
        rest /= shape_[axis];
      }
      machine.Run(
          {std::min(most.rows, whole.rows - row), std::min(most.columns, whole.columns - column)},
          std::span(origin).subspan(1, rank));
    }
  };
  const int64_t matrices = ElementCount(shape_) / whole.rows / whole.columns;
  ParallelFor(matrices * down * across, kElementsPerThread / kTileElements, std::ref(run));
}

void FusedMaps::RunOn(Block block, Addresses inputs, std::byte* output) const {
  Machine machine(*this, inputs, output);
  const Extent most = LargestTile(block.end_column - block.first_column);
  for (int64_t row = block.first_row; row < block.end_row; row += most.rows) {
    for (int64_t column = block.first_column; column < block.end_column; column += most.columns) {
      machine.Run({std::min(most.rows, block.end_row - row),
                   std::min(most.columns, block.end_column - column)},
                  std::array{row, column});
    }
  }
}

Task MakeElementwise(const schedule::Step& step, const schedule::Elementwise& kernel) {
  return [maps = FusedMaps(kernel.program, step.inputs, step.output)](
             Addresses inputs, std::byte* output) { maps.Run(inputs, output); };
}

}  // namespace gconv::cpu
