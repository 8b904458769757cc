#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "prim/ops.h"

// Loops over rows of floats. Each is compiled for several instruction sets, and the best
// that the processor has is chosen when the program loads. A result may be one of its operands.

namespace gconv::cpu {

void Scale(int64_t size, float factor, const float* x, float* result);

// Returns the sum, minimum or maximum of a row.
float ReduceRow(prim::Reduction kind, int64_t size, const float* x);

// Reduces each of up to kColumnsAtOnce columns, whose rows are `step` apart.
inline constexpr int64_t kColumnsAtOnce = 64;
void ReduceColumns(prim::Reduction kind, int64_t rows, int64_t step, int64_t columns,
                   const float* x, float* result);

// Adds rows to `total`, or takes their maximum with it.
void CombineRows(prim::Reduction kind, int64_t size, std::span<const std::byte* const> rows,
                 float* total);

void SoftmaxRow(const prim::Softmax& softmax, int64_t size, const float* x, float* result);
void NormRow(const prim::Norm& norm, int64_t size, const float* x, const float* scale,
             const float* bias, float* result);

// The mask, if `mod` reads one, is f32 or bool.
void ApplyScoreMod(const prim::ScoreMod& mod, int64_t size, const std::byte* mask, float* scores);

// The state of a softmax over a row that arrives in parts, as in FlashAttention.
struct OnlineSoftmax {
  float max = -std::numeric_limits<float>::infinity();
  float sum = 0;  // Of the weights so far, or NaN after a score of NaN or inf.
};

// Turns the next scores into finite weights, which must still be divided by the final sum. Returns
// the factor that brings the earlier weights to the same scale.
float ExtendSoftmax(OnlineSoftmax& softmax, int64_t size, float* scores);

// Adds another part of a row to a softmax and its `size` weighted sums.
void MergeSoftmax(const OnlineSoftmax& part, const float* part_sums, int64_t size,
                  OnlineSoftmax& whole, float* sums);

}  // namespace gconv::cpu
