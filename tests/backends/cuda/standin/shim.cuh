// What lets the host's compiler build device code. It follows machine.h, and precedes the kernel.

namespace gconv::standin {

// It is kept out of .bss, which is then exactly the kernel's shared memory.
[[gnu::section(".data")]] Machine machine;

// The linker's names for the start of this library, the start of its .bss, and its end.
extern "C" [[gnu::visibility("hidden")]] char __ehdr_start[], __bss_start[], _end[];

#define STANDIN_UNCHECKED __attribute__((no_sanitize("kernel-address")))

STANDIN_UNCHECKED inline void CheckAccess(Address address, Address size, Address alignment) {
  const Address offset = address - machine.device.begin;
  if (offset < machine.device.size) {
    if (address + size <= machine.limits[offset / kGranule] && address % alignment == 0) {
      return;
    }
  } else if (address - machine.stacks.begin < machine.stacks.size ||
             (address >= Address(__ehdr_start) && address + size <= Address(_end))) {
    return;
  }
  machine.trap(address);
}

// -fsanitize=kernel-address calls these before each access through a pointer.
#define STANDIN_CHECK(name, parameters, size, alignment)                  \
  STANDIN_UNCHECKED void name parameters asm("__asan_" #name "_noabort"); \
  [[gnu::used]] void name parameters {                                    \
    CheckAccess(address, size, alignment);                                \
  }
#define STANDIN_CHECKS(suffix, parameters, size, alignment) \
  STANDIN_CHECK(load##suffix, parameters, size, alignment)  \
  STANDIN_CHECK(store##suffix, parameters, size, alignment)

STANDIN_CHECKS(1, (Address address), 1, 1)
STANDIN_CHECKS(2, (Address address), 2, 2)
STANDIN_CHECKS(4, (Address address), 4, 4)
STANDIN_CHECKS(8, (Address address), 8, 8)
STANDIN_CHECKS(16, (Address address), 16, 8)
STANDIN_CHECKS(N, (Address address, Address size), size, 1)

// -fsanitize=alignment calls this for an access that is aligned less than its type, even if the
// compiler then splits it into narrower ones.
STANDIN_UNCHECKED void Misaligned(void*, Address address) asm("__ubsan_handle_type_mismatch_v1");
[[gnu::used]] void Misaligned(void*, Address address) {
  machine.trap(address);
}

template <typename Arguments>
Arguments ArgumentsOf(void (*kernel)(Arguments));

template <auto Kernel>
STANDIN_UNCHECKED void RunThread(const void* arguments) {
  Kernel(*static_cast<const decltype(ArgumentsOf(Kernel))*>(arguments));
}

template <auto Kernel>
constexpr Exports kExports = {&machine, RunThread<Kernel>, sizeof(ArgumentsOf(Kernel)), __bss_start,
                              _end};

}  // namespace gconv::standin

// Follows the kernel, which must have one parameter.
#define STANDIN_EXPORT(kernel)                                                                 \
  extern "C" [[gnu::visibility("default")]] const gconv::standin::Exports* standin_exports() { \
    return &gconv::standin::kExports<kernel>;                                                  \
  }

#define __global__
#define __device__
#define __grid_constant__
#define __shared__ static

#define gridDim gconv::standin::machine.grid_size
#define blockDim gconv::standin::machine.block_size
#define blockIdx gconv::standin::machine.block
#define threadIdx gconv::standin::machine.thread
#define __syncthreads gconv::standin::machine.barrier
#define __shfl_sync gconv::standin::machine.shuffle

#define memcpy __builtin_memcpy

inline float __uint_as_float(unsigned bits) {
  return __builtin_bit_cast(float, bits);
}

inline unsigned __float_as_uint(float value) {
  return __builtin_bit_cast(unsigned, value);
}

inline unsigned __umulhi(unsigned x, unsigned y) {
  return static_cast<unsigned long long>(x) * y >> 32;
}

inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
  return static_cast<unsigned __int128>(x) * y >> 64;
}

inline void __syncwarp() {
  __shfl_sync(~0U, 0, 0);
}

// Only one thread runs at a time.
inline unsigned atomicCAS(unsigned* target, unsigned expected, unsigned desired) {
  const unsigned old = *target;
  *target = old == expected ? desired : old;
  return old;
}

#define STANDIN_MATH(name)                  \
  template <typename... Rest>               \
  float name(float x, Rest... rest) {       \
    return __builtin_##name##f(x, rest...); \
  }                                         \
  template <typename... Rest>               \
  double name(double x, Rest... rest) {     \
    return __builtin_##name(x, rest...);    \
  }

STANDIN_MATH(acos)
STANDIN_MATH(acosh)
STANDIN_MATH(asin)
STANDIN_MATH(asinh)
STANDIN_MATH(atan)
STANDIN_MATH(atanh)
STANDIN_MATH(ceil)
STANDIN_MATH(cos)
STANDIN_MATH(cosh)
STANDIN_MATH(erf)
STANDIN_MATH(exp)
STANDIN_MATH(expm1)
STANDIN_MATH(fabs)
STANDIN_MATH(floor)
STANDIN_MATH(fmax)
STANDIN_MATH(fmod)
STANDIN_MATH(log)
STANDIN_MATH(log1p)
STANDIN_MATH(pow)
STANDIN_MATH(rint)
STANDIN_MATH(sin)
STANDIN_MATH(sinh)
STANDIN_MATH(sqrt)
STANDIN_MATH(tan)
STANDIN_MATH(tanh)
