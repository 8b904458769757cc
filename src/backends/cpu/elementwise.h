#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "backends/cpu/copy.h"
#include "backends/cpu/maps.h"
#include "backends/cpu/task.h"

namespace gconv::cpu {

// Part of a matrix.
struct Block {
  int64_t first_row;
  int64_t end_row;
  int64_t first_column;
  int64_t end_column;
};

// An elementwise program, ready to run on given views. An input may be the output itself.
class FusedMaps {
 public:
  FusedMaps(std::span<const schedule::Instruction> program, std::span<const schedule::View> inputs,
            const schedule::View& output);

  void Run(Addresses inputs, std::byte* output) const;

  // For views that are matrices: runs a part, on this thread alone.
  void RunOn(Block block, Addresses inputs, std::byte* output) const;

 private:
  class Machine;

  struct Unused {};

  struct Map {
    schedule::Apply apply;
    DType from;
  };

  // A run of arithmetic with literals, which needs only one pass over a tile.
  struct RampOf {
    size_t operand;
    Ramp ramp;
    size_t next_stage;  // Those before it can no longer be added.
  };

  struct Operation {
    std::variant<Unused, schedule::Load, schedule::Literal, Map, RampOf> action;
    DType dtype;
    int64_t width;
  };

  struct Placement {
    Shape strides;
    Pitch pitch;
  };

  static Placement PlacementOf(const schedule::View& view);
  void JoinRamps(std::span<const schedule::Instruction> program);
  Extent LargestTile(int64_t columns) const;

  std::vector<Operation> operations_;
  std::vector<Placement> inputs_;
  Placement output_;
  Shape shape_;
  bool transposes_;
};

}  // namespace gconv::cpu
