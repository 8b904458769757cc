#pragma once

#include <cstdint>
#include <span>

#include "backends/cpu/task.h"

namespace gconv::cpu {

// Part of a matrix.
struct Block {
  int64_t first_row;
  int64_t end_row;
  int64_t first_column;
  int64_t end_column;
};

// Runs part of an elementwise step on matrices, on this thread. An input may be the output itself.
void RunOnBlock(const plan::Step& step, Addresses inputs, std::byte* output, Block block);

}  // namespace gconv::cpu
