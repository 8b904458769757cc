#pragma once

#include <cstdint>
#include <vector>

#include "backends/cpu/copy.h"
#include "backends/cpu/elementwise_loops.h"
#include "backends/cpu/elementwise_operations.h"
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
class FusedElementwise {
 public:
  FusedElementwise(std::span<const schedule::Instruction> program,
                   std::span<const schedule::View> inputs, const schedule::View& output);

  void Run(Addresses inputs, std::byte* output) const;

  // Runs one block on the calling thread. The views must be matrices.
  void RunOn(Block block, Addresses inputs, std::byte* output) const;

 private:
  class Evaluator;

  struct Placement {
    Shape strides;
    Pitch pitch;
  };

  static Placement PlacementOf(const schedule::View& view);
  Extent LargestTile(int64_t columns) const;

  std::vector<TileOperation> operations_;
  std::vector<Placement> inputs_;
  Placement output_;
  Shape shape_;
  bool transposes_;
};

}  // namespace gconv::cpu
