// Given: Element, the type of the scales; kBits; kLevelSignBit; and kHasZeroPoints.
//
// A block takes one column of the weight, and kQuantizedRows rows of the input.

__device__ inline float WeightAt(const QuantizedMatMulArguments& arguments, I64 row, I64 column) {
  const auto offset = [&](const Matrices& matrix, I64 down) {
    return down * matrix.row_stride + column * matrix.column_stride;
  };
  I64 block = row;
  TakeIndex(block, arguments.block_size);
  const I64 bit = offset(arguments.levels, row) * kBits;
  const int bits = At<U8>(arguments.levels.address, bit / 8) >> (bit % 8) & ((1 << kBits) - 1);
  const int zero_point =
      kHasZeroPoints ? At<U8>(arguments.zero_points.address, offset(arguments.zero_points, block))
                     : 1 << (kBits - 1);
  return ((bits ^ kLevelSignBit) - zero_point) *
         Load<Element>(arguments.scales.address, offset(arguments.scales, block));
}

extern "C" __global__ void QuantizedMatMul(
    const __grid_constant__ QuantizedMatMulArguments arguments) {
  const I64 bands = (arguments.m + kQuantizedRows - 1) / kQuantizedRows;
  ForEachRow(bands * arguments.n, [&](I64 job) {
    const I64 column = job % arguments.n;
    const I64 top = job / arguments.n * kQuantizedRows;
    float sums[kQuantizedRows] = {};
    ForEachColumn(arguments.k, [&](I64 k) {
      const float weight = WeightAt(arguments, k, column);
#pragma unroll
      for (int i = 0; i < kQuantizedRows; ++i) {
        if (top + i < arguments.m) {
          sums[i] += weight * At<float>(arguments.input, (top + i) * arguments.k + k);
        }
      }
    });
#pragma unroll
    for (int i = 0; i < kQuantizedRows; ++i) {
      if (top + i < arguments.m) {
        const float sum = ReduceBlock<Sum<float>>(sums[i]);
        if (threadIdx.x == 0) {
          At<float>(arguments.output, (top + i) * arguments.n + column) = sum;
        }
      }
    }
  });
}
