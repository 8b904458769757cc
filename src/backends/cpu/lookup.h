#pragma once

#include "backends/cpu/task.h"

// A gather of a few rows from a large table, such as an embedding.

namespace gconv::cpu {

bool IsLookup(const schedule::Step& step);

// `table` is the constant that the first input lies in, which the task reads for itself. Its first
// use reads only the pieces that hold the rows, and keeps none.
Task MakeLookup(const schedule::Step& step, Constant& table);

}  // namespace gconv::cpu
