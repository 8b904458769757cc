// Given: Left, the type of the left operand; Reader; kRows; and the epilogue's Element and
// Evaluate.
//
// A block takes kRows rows and a few columns. Its threads share out the depth, a patch at a time,
// and then add up their sums.

using OwnPatch = Patch<Reader::kRunsDown>;
constexpr int kAcross = Reader::kRunsDown ? 1 : kThreadsAcross;
constexpr int kBlockColumns = kAcross * OwnPatch::kColumns;
using Sums = float[kRows][OwnPatch::kColumns];

template <bool kEven>
__device__ void Accumulate(const MatVecArguments& arguments, I64 first_row, I64 first_column,
                           Sums& sums) {
  const Weights& weights = arguments.weights;
  const int step = blockDim.x / kAcross * OwnPatch::kRows;
#pragma unroll(kEven&& kRows == 1 ? 2 : 1)
  for (I64 top = threadIdx.x / kAcross * OwnPatch::kRows; top < weights.rows; top += step) {
    const OwnPatch patch = Reader::template Read<kEven>(weights, top, first_column);
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const I64 start = Min(first_row + row, arguments.m - 1) * arguments.left.row_stride;
#pragma unroll
      for (int pack = 0; pack < OwnPatch::kRows; pack += kPackSize) {
        const I64 k = kEven ? top + pack : Min(top + pack, weights.rows - 1);
        const auto left =
            LoadPack<Left, kEven>({arguments.left.address, start + k, weights.rows - k});
#pragma unroll
        for (int i = 0; i < kPackSize; ++i) {
          const float x = kEven || top + pack + i < weights.rows ? left[i] : 0;
#pragma unroll
          for (int j = 0; j < OwnPatch::kColumns; ++j) {
            sums[row][j] += x * patch.at[pack + i][j];
          }
        }
      }
    }
  }
}

extern "C" __global__ void MatVec(const __grid_constant__ MatVecArguments arguments) {
  __shared__ float totals[kMaxThreads / kWarpSize][kRows * kBlockColumns];
  const unsigned lane = threadIdx.x % kWarpSize;
  const int own_columns = threadIdx.x % kAcross * OwnPatch::kColumns;
  ForEachRow(arguments.jobs, [&](I64 job) {
    const I64 first_row = TakeIndex(job, arguments.bands) * kRows;
    const I64 first_column = job * kBlockColumns;
    Sums sums = {};
    if (arguments.weights.even) {
      Accumulate<true>(arguments, first_row, first_column + own_columns, sums);
    } else {
      Accumulate<false>(arguments, first_row, first_column + own_columns, sums);
    }

#pragma unroll
    for (int i = 0; i < kRows * OwnPatch::kColumns; ++i) {
      const int row = i / OwnPatch::kColumns;
      const int j = i % OwnPatch::kColumns;
      float sum = sums[row][j];
#pragma unroll
      for (unsigned distance = kWarpSize / 2; distance >= kAcross; distance /= 2) {
        sum += Shuffle(sum, lane ^ distance);
      }
      if (lane < kAcross) {
        totals[threadIdx.x / kWarpSize][row * kBlockColumns + own_columns + j] = sum;
      }
    }
    __syncthreads();

    ForEachColumn(kRows * kBlockColumns, [&](I64 i) {
      EpilogueCursor<float> cursor = {arguments.epilogue, first_row + i / kBlockColumns,
                                      first_column + i % kBlockColumns, totals[0][i]};
      if (cursor.row < arguments.m && cursor.column < arguments.weights.columns) {
#pragma unroll 1
        for (unsigned warp = 1; warp < blockDim.x / kWarpSize; ++warp) {
          cursor.result += totals[warp][i];
        }
        cursor.Store(Evaluate(arguments.epilogue, cursor));
      }
    });
    __syncthreads();  // The next job overwrites `totals`.
  });
}
