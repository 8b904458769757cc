// Reads a matmul's weight as it is stored, and gives floats.

__device__ inline I64 OffsetIn(const Matrices& matrix, I64 row, I64 column) {
  return row * matrix.row_stride + column * matrix.column_stride;
}

// A thread's piece of a weight. Past the last row it is 0, and past the last column it is anything.
template <bool kRunsDown>
struct Patch {
  static constexpr int kRows = kRunsDown ? kRun : kRuns;
  static constexpr int kColumns = kRunsDown ? kRuns : kRun;

  float at[kRows][kColumns];

  __device__ float& OfRun(int run, int i) { return kRunsDown ? at[i][run] : at[run][i]; }

  static __device__ I64 StartOfRun(const Weights& weights, I64 top, I64 left, int run) {
    return kRunsDown ? OffsetIn(weights.elements, top, Min(left + run, weights.columns - 1))
                     : OffsetIn(weights.elements, top + run, Min(left, weights.columns - kRun));
  }

  // Sets each element to `read(row, column)`, which is asked only for those that exist.
  template <typename Read>
  __device__ void Gather(const Weights& weights, I64 top, I64 left, Read read) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
#pragma unroll
      for (int j = 0; j < kColumns; ++j) {
        const bool exists = top + i < weights.rows && left + j < weights.columns;
        at[i][j] = exists ? read(top + i, left + j) : 0;
      }
    }
  }
};

template <bool kDown, typename Stored>
struct FloatReader {
  static constexpr bool kRunsDown = kDown;

  template <bool kEven>
  static __device__ Patch<kDown> Read(const Weights& weights, I64 top, I64 left) {
    Patch<kDown> patch;
    if constexpr (kEven) {
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        const I64 start = patch.StartOfRun(weights, top, left, run);
        const auto stored = Pack<Stored, kRun>::From(At<Stored>(weights.elements.address, start));
#pragma unroll
        for (int i = 0; i < kRun; ++i) {
          patch.OfRun(run, i) = stored[i];
        }
      }
    } else {
      patch.Gather(weights, top, left, [&](I64 row, I64 column) {
        return Load<Stored>(weights.elements.address, OffsetIn(weights.elements, row, column));
      });
    }
    return patch;
  }
};

// A block's size is a multiple of kRun, so a patch's rows are all in one.
template <bool kDown, typename Scale, int kBits, int kLevelSignBit>
struct LevelReader {
  static constexpr bool kRunsDown = kDown;

  template <bool kEven>
  static __device__ Patch<kDown> Read(const Weights& weights, I64 top, I64 left) {
    Patch<kDown> patch;
    if constexpr (kEven) {
      constexpr int kPerWord = 32 / kBits;
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        const I64 start = patch.StartOfRun(weights, top, left, run) / kPerWord;
        const auto words =
            Pack<U32, kRun / kPerWord>::From(At<U32>(weights.elements.address, start));
#pragma unroll
        for (int i = 0; i < kRun; ++i) {
          patch.OfRun(run, i) = Biased(words[i / kPerWord] >> (i % kPerWord * kBits));
        }
      }
    } else {
      patch.Gather(weights, top, left, [&](I64 row, I64 column) {
        const I64 bit = OffsetIn(weights.elements, row, column) * kBits;
        return Biased(At<U8>(weights.elements.address, bit / 8) >> (bit % 8));
      });
    }

    I64 block = top;
    TakeIndex(block, weights.block_size);
#pragma unroll
    for (int j = 0; j < patch.kColumns; ++j) {
      const I64 column = Min(left + j, weights.columns - 1);
      const float scale =
          Load<Scale>(weights.scales.address, OffsetIn(weights.scales, block, column));
      const Matrices& zero_points = weights.zero_points;
      const U32 zero_point = zero_points.address != 0
                                 ? At<U8>(zero_points.address, OffsetIn(zero_points, block, column))
                                 : 1U << (kBits - 1);
      const float biased_zero = __uint_as_float(kTwoTo23 | zero_point);
#pragma unroll
      for (int i = 0; i < patch.kRows; ++i) {
        patch.at[i][j] =
            kEven || top + i < weights.rows ? (patch.at[i][j] - biased_zero) * scale : 0;
      }
    }
    return patch;
  }

 private:
  static constexpr U32 kTwoTo23 = 0x4b000000;

  // The unsigned level in the low bits, plus 2 to the 23. That takes no conversion, which is slow.
  static __device__ float Biased(U32 bits) {
    return __uint_as_float((bits & ((1U << kBits) - 1)) ^ (kTwoTo23 | kLevelSignBit));
  }
};
