// The ways in which kernels share out their work. Each covers any count with a grid of any size.

// Divides `item`, which is not negative, and returns the remainder.
__device__ inline I64 TakeIndex(I64& item, const Divisor& size) {
  const I64 whole = item;
  item = __umul64hi(2 * static_cast<U64>(whole), size.multiplier) >> size.shift;
  return whole - item * size.value;
}

__device__ inline I32 TakeIndex(I32& item, const Divisor& size) {
  const I32 whole = item;
  item = __umulhi(2 * static_cast<U32>(whole), (size.multiplier >> 32) + 1) >> size.shift;
  return whole - item * static_cast<I32>(size.value);
}

// Gives each thread its share of [0, count).
template <typename Visit>
__device__ void ForEachItem(I64 count, Visit visit) {
  const I64 threads = I64{gridDim.x} * blockDim.x;
  for (I64 item = I64{blockIdx.x} * blockDim.x + threadIdx.x; item < count; item += threads) {
    visit(item);
  }
}

// Gives each block its share of the rows. All of its threads make each call.
template <typename Visit>
__device__ void ForEachRow(I64 rows, Visit visit) {
  for (I64 row = blockIdx.x; row < rows; row += gridDim.x) {
    visit(row);
  }
}

// Gives each thread of a block its share of a row.
template <typename Visit>
__device__ void ForEachColumn(I64 size, Visit visit) {
  for (I64 column = threadIdx.x; column < size; column += blockDim.x) {
    visit(column);
  }
}

// The `value` of another lane of this warp. All of the warp's threads call it.
template <typename T>
__device__ T Shuffle(T value, unsigned lane) {
  U32 words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(value));
#pragma unroll
  for (U32& word : words) {
    word = __shfl_sync(~0U, word, lane);
  }
  memcpy(&value, words, sizeof(value));
  return value;
}

// All of a warp's threads call it, and all get the result.
template <typename Reduction, typename T>
__device__ T ReduceWarp(T own) {
#pragma unroll
  for (unsigned distance = kWarpSize / 2; distance > 0; distance /= 2) {
    own = Reduction::Combine(own, Shuffle(own, (threadIdx.x % kWarpSize) ^ distance));
  }
  return own;
}

// All of a block's threads call it, and all get the result.
template <typename Reduction, typename T>
__device__ T ReduceBlock(T own) {
  T total = ReduceWarp<Reduction>(own);
  if (blockDim.x == kWarpSize) {
    return total;
  }
  __shared__ T totals[kMaxThreads / kWarpSize];
  if (threadIdx.x % kWarpSize == 0) {
    totals[threadIdx.x / kWarpSize] = total;
  }
  __syncthreads();
  total = totals[0];
#pragma unroll 1
  for (unsigned warp = 1; warp < blockDim.x / kWarpSize; ++warp) {
    total = Reduction::Combine(total, totals[warp]);
  }
  __syncthreads();  // The next call overwrites `totals`.
  return total;
}

// Reduces `term(column)` along a row. All of a block's threads call it, and all get the result.
template <typename Reduction, typename Term>
__device__ auto ReduceRow(I64 size, Term term) {
  auto own = Reduction::Identity();
  ForEachColumn(size, [&](I64 column) { own = Reduction::Combine(own, term(column)); });
  return ReduceBlock<Reduction>(own);
}

inline constexpr I64 kPadding = -1;

// Calls `visit` for each tap of the window at one position of the range, in row-major order, with
// the input offset of the tap's first channel or with kPadding.
template <typename Visit>
__device__ void ForEachTap(const WindowArguments& window, I64 position, Visit visit) {
  I64 rest = window.first + position;
  I64 starts[kWindowAxes];
  for (int i = kWindowAxes - 1; i >= 0; --i) {
    const WindowAxis& axis = window.axes[i];
    starts[i] = rest % axis.output_size * axis.stride - axis.padding;
    rest /= axis.output_size;
  }

  // Extends an offset over the earlier axes by one tap along axis i.
  const auto extend = [&](I64 offset, int i, I64 tap) {
    const WindowAxis& axis = window.axes[i];
    const I64 place = starts[i] + tap * axis.dilation;
    const bool inside = offset != kPadding && place >= 0 && place < axis.input_size;
    return inside ? offset * axis.input_size + place : kPadding;
  };
  for (I64 z = 0; z < window.axes[0].taps; ++z) {
    const I64 plane = extend(rest, 0, z);
    for (I64 y = 0; y < window.axes[1].taps; ++y) {
      const I64 line = extend(plane, 1, y);
      for (I64 x = 0; x < window.axes[2].taps; ++x) {
        const I64 point = extend(line, 2, x);
        visit(point == kPadding ? kPadding : point * window.channels);
      }
    }
  }
}
