#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "gconv/dtype.h"

// The loops of attention for a few queries, as in decoding. They read the keys and values once,
// where they lie and in their own dtype, since packing them would cost more than it saves.

namespace gconv::cpu {

struct KeyBlock {
  const std::byte* first;  // The keys or the values, each contiguous.
  int64_t step;            // From one to the next, in bytes.
  int64_t count;
  int64_t size;  // Of each. It is a multiple of the kernel's lanes.
  int64_t rows;
  float* vectors;  // [rows][size]: the queries, or the sums that the values are added to.
  float* scores;   // [rows][scores_step]. There is room for `count`, rounded up to the lanes.
  int64_t scores_step;
  // As many keys or values, which are read next and are fetched from memory meanwhile.
  uintptr_t next = 0;
  int64_t next_step = 0;
};

struct AttentionKernel {
  int64_t lanes;
  void (*score)(const KeyBlock& keys);
  void (*add_values)(const KeyBlock& values);
};

// Returns the kernels for f32, f16 or bf16 that this processor can run, the fastest first.
std::span<const AttentionKernel> AttentionKernels(DType dtype);

}  // namespace gconv::cpu
