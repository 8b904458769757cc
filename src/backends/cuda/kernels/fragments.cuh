// The two instructions by which a warp uses tensor cores. All of its threads make each call. Any
// compiler but a GPU's is given their meaning in full.

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
constexpr bool kHasTensorCores = false;
#else
constexpr bool kHasTensorCores = true;
#endif

// A lane's share of 8 by 8 elements of 16 bits: in row `lane / 4`, two from `lane % 4 * 2` on.
using Fragment = U32;

// Loads four fragments from shared memory, or their transposes. Eight lanes name the rows of each.
template <bool kTranspose, typename Element>
__device__ void LoadFragments(const Element* row, Fragment (&parts)[4]) {
#ifdef __CUDA_ARCH__
#define GCONV_LOAD(modifier)                                                                  \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3])               \
               : "r"(static_cast<U32>(__cvta_generic_to_shared(row)))                         \
               : "memory")
  if constexpr (kTranspose) {
    GCONV_LOAD(".trans");
  } else {
    GCONV_LOAD("");
  }
#undef GCONV_LOAD
#else
  const unsigned down = threadIdx.x % kWarpSize / 4;
  const unsigned across = threadIdx.x % 4 * 2;
  for (unsigned part = 0; part < 4; ++part) {
    const auto bits = [&](unsigned i, unsigned j) -> U32 {
      return Pack<Element, 8>::From(*Shuffle(row, 8 * part + i)).elements[j].bits;
    };
    const U32 low = kTranspose ? bits(across, down) : bits(down, across);
    const U32 high = kTranspose ? bits(across + 1, down) : bits(down, across + 1);
    parts[part] = low | high << 16;
  }
#endif
}

// Adds 16 by 16 times 16 by 8 to the sums, whose upper and lower halves are shared out as fragments
// are. The left's quarters are listed column by column. The right's halves are each transposed.
template <typename Element>
__device__ void MultiplyFragments(const Fragment (&left)[4], const Fragment* right, float* upper,
                                  float* lower) {
#ifdef __CUDA_ARCH__
#define GCONV_MULTIPLY(type)                                                            \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                   \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"   \
               : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])         \
               : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), \
                 "r"(right[1]))
  if constexpr (kSame<Element, F16>) {
    GCONV_MULTIPLY("f16");
  } else {
    GCONV_MULTIPLY("bf16");
  }
#undef GCONV_MULTIPLY
#else
  const auto dot = [](Fragment x, Fragment y) {
    return Literal<Element>(x) * Literal<Element>(y) +
           Literal<Element>(x >> 16) * Literal<Element>(y >> 16);
  };
  for (unsigned half = 0; half < 2; ++half) {
    for (unsigned pair = 0; pair < 4; ++pair) {
      const unsigned in_row = threadIdx.x % kWarpSize / 4 * 4 + pair;
      const Fragment above = Shuffle(left[2 * half], in_row);
      const Fragment below = Shuffle(left[2 * half + 1], in_row);
      for (unsigned j = 0; j < 2; ++j) {
        const Fragment column = Shuffle(right[half], (threadIdx.x % 4 * 2 + j) * 4 + pair);
        upper[j] += dot(above, column);
        lower[j] += dot(below, column);
      }
    }
  }
#endif
}
