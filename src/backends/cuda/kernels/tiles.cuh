// Matrix products of tiles in shared memory, a warp each. From sm_80 on, copies into a tile pass no
// registers, and f16 and bf16 are multiplied by tensor cores.

// Each row has a chunk to spare, which spreads a column over the banks.
template <typename Element, int kRows, int kColumns>
struct alignas(kWidestAccess) Tile {
  static constexpr int kChunk = kWidestAccess / sizeof(Element);
  using Chunk = Pack<Element, kChunk>;

  Element at[kRows][kColumns + kChunk];

  // Starts to copy a matrix's top left corner, with zeros past its edges. All of a block's kThreads
  // threads call it, and then AwaitTiles.
  template <int kThreads>
  __device__ void Fill(const Element* matrix, I64 rows, I64 row_stride, I64 columns,
                       I64 column_stride) {
    constexpr int kAcross = kColumns / kChunk;
    const int column = threadIdx.x % kAcross * kChunk;
#pragma unroll 1
    for (int row = threadIdx.x / kAcross; row < kRows; row += kThreads / kAcross) {
      const Element* source = matrix + row * row_stride + column * column_stride;
      Chunk& target = Chunk::From(at[row][column]);
      if (row >= rows || column >= columns) {
        target = {};
      } else if (column + kChunk <= columns && column_stride == 1 &&
                 reinterpret_cast<Address>(source) % kWidestAccess == 0) {
        StartCopy(Chunk::From(*source), target);
      } else {
#pragma unroll 4
        for (int i = 0; i < kChunk; ++i) {
          target.elements[i] = column + i < columns ? source[i * column_stride] : Element{};
        }
      }
    }
  }

 private:
  static __device__ void StartCopy(const Chunk& source, Chunk& target) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 :
                 : "r"(static_cast<U32>(__cvta_generic_to_shared(&target))), "l"(&source)
                 : "memory");
#else
    target = source;
#endif
  }
};

__device__ inline void AwaitTiles() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" : : : "memory");
#endif
  __syncthreads();
}

// A warp's rows of a product, spread over its lanes as tensor cores have them. Four
// neighbouring lanes share two rows, and each has two columns in every eight.
template <int kColumns>
struct Band {
  static constexpr int kRows = 2;
  static constexpr int kOwn = kColumns / 4;

  float at[kRows][kOwn] = {};

  // Where this thread's `at[i][j]` lies in the block's tile.
  static __device__ int Row(int i) {
    return threadIdx.x / kWarpSize * kBandRows + i * 8 + threadIdx.x % kWarpSize / 4;
  }
  static __device__ int Column(int j) { return j / 2 * 8 + threadIdx.x % 4 * 2 + j % 2; }

  template <typename Visit>
  __device__ void ForEachOwn(Visit visit) {
#pragma unroll
    for (int j = 0; j < kOwn; ++j) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        visit(i, j, at[i][j]);
      }
    }
  }

  // Combines the values of the lanes that share a row.
  template <typename Reduction>
  static __device__ float ReduceAcross(float own) {
    own = Reduction::Combine(own, Shuffle(own, (threadIdx.x % kWarpSize) ^ 1));
    return Reduction::Combine(own, Shuffle(own, (threadIdx.x % kWarpSize) ^ 2));
  }

  template <typename Element, int kAllRows>
  __device__ void CopyTo(Tile<Element, kAllRows, kColumns>& tile) const {
#pragma unroll
    for (int j = 0; j < kOwn; j += 2) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        Pack<Element, 2>::From(tile.at[Row(i)][Column(j)]) = {Convert<Element>(at[i][j]),
                                                              Convert<Element>(at[i][j + 1])};
      }
    }
  }

  // Adds the warp's rows of `left` times `right`, or times its transpose.
  template <bool kTranspose, typename Element, int kAllRows, int kDepth, typename Right>
  __device__ void AddProduct(const Tile<Element, kAllRows, kDepth>& left, const Right& right) {
    if constexpr (kHasTensorCores && sizeof(Element) == 2) {
      AddOnTensorCores<kTranspose, Element, kDepth>(left, right);
    } else {
      AddPlainly<kTranspose, Element, kDepth>(left, right);
    }
  }

 private:
  template <bool kTranspose, typename Element, int kDepth, typename Left, typename Right>
  __device__ void AddPlainly(const Left& left, const Right& right) {
    using Four = Pack<Element, 4>;
#pragma unroll 2
    for (int k = 0; k < kDepth; k += 4) {
      const Four rows[kRows] = {Four::From(left.at[Row(0)][k]), Four::From(left.at[Row(1)][k])};
      ForEachOwn([&](int i, int j, float& sum) {
#pragma unroll
        for (int step = 0; step < 4; ++step) {
          if constexpr (kTranspose) {
            const Four terms = Four::From(right.at[Column(j)][k]);
            sum += rows[i][step] * terms[step];
          } else {
            const auto terms = Pack<Element, 2>::From(right.at[k + step][Column(j - j % 2)]);
            sum += rows[i][step] * terms[j % 2];
          }
        }
      });
    }
  }

  template <bool kTranspose, typename Element, int kDepth, typename Left, typename Right>
  __device__ void AddOnTensorCores(const Left& left, const Right& right) {
    const int lane = threadIdx.x % kWarpSize;
    const int first_row = threadIdx.x / kWarpSize * kBandRows;
#pragma unroll
    for (int k = 0; k < kDepth; k += 16) {
      Fragment rows[4];
      LoadFragments<false>(&left.at[first_row + lane % 16][k + lane / 16 * 8], rows);
#pragma unroll
      for (int column = 0; column < kColumns; column += 16) {
        // The instruction wants the right operand by columns, as a transposed one is stored.
        Fragment columns[4];
        LoadFragments<!kTranspose>(
            kTranspose ? &right.at[column + lane / 16 * 8 + lane % 8][k + lane / 8 % 2 * 8]
                       : &right.at[k + lane % 16][column + lane / 16 * 8],
            columns);
        const int j = column / 4;
        MultiplyFragments<Element>(rows, &columns[0], &at[0][j], &at[1][j]);
        MultiplyFragments<Element>(rows, &columns[2], &at[0][j + 2], &at[1][j + 2]);
      }
    }
  }
};
