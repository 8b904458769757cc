#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "backends/cpu/half_precision.h"

// The kernels are written once, on the compiler's own vectors. An instruction set adds the few
// operations that those lack:
//
//   Load, Store   The first few bytes of a vector. Bytes that are not loaded become zeros.
//   Splat         One word in every lane, which GCC would otherwise build in memory.
//   Widen         A vector of floats, from f16 or bf16 in memory.
//   LoadBytes     A byte into each lane. StoreBytes stores the low byte of each.
//   Round         To the nearest whole number, and halves to even.
//   Dot           Adds to each lane the products of its four unsigned and four signed bytes.
//   DotSmall      The same, for unsigned bytes below 128.
//   Run           Compiles a loop for the instruction set, with all that it calls.
//
// Vectors are passed by reference, since the way to pass one by value depends on the target.

namespace gconv::cpu {

// Calls `visit` on each number below Count. The loop is unrolled, so that arrays stay in registers.
template <int Count, typename Visit>
void Unroll(Visit visit) {
#pragma GCC unroll 32
  for (int i = 0; i < Count; ++i) {
    visit(i);
  }
}

template <int Bytes>
struct VectorTypes {
  static constexpr int kBytes = Bytes;
  static constexpr int kLanes = Bytes / sizeof(float);
  using Floats [[gnu::vector_size(Bytes)]] = float;
  using Ints [[gnu::vector_size(Bytes)]] = int32_t;
  using Words [[gnu::vector_size(Bytes)]] = uint32_t;
};

struct Portable : VectorTypes<16> {
  static constexpr int kVectors = 2;  // In a row of a tile.

  static void Load(void* vector, const void* source, int64_t bytes) {
    std::memset(vector, 0, kBytes);
    bytes == kBytes ? std::memcpy(vector, source, kBytes) : std::memcpy(vector, source, bytes);
  }

  static void Store(void* target, const void* vector, int64_t bytes) {
    bytes == kBytes ? std::memcpy(target, vector, kBytes) : std::memcpy(target, vector, bytes);
  }

  static void Splat(Words& result, uint32_t word) { result = Words{} + word; }

  template <typename Half>
  static void Widen(Half, Floats& result, const void* source) {
    for (int i = 0; i < kLanes; ++i) {
      result[i] = Half::ToFloat(static_cast<const uint16_t*>(source)[i]);
    }
  }

  static void LoadBytes(Ints& result, const void* source) {
    Unroll<kLanes>([&](int i) { result[i] = static_cast<const uint8_t*>(source)[i]; });
  }

  static void StoreBytes(void* target, const Ints& x) {
    Unroll<kLanes>([&](int i) { static_cast<uint8_t*>(target)[i] = x[i]; });
  }

  static void Round(Floats& x) {
    Unroll<kLanes>([&](int i) { x[i] = std::nearbyint(x[i]); });
  }

  static void Dot(Ints& sums, const Words& unsigned_bytes, const Words& signed_bytes) {
    for (int shift = 0; shift < 32; shift += 8) {
      const Ints factors = reinterpret_cast<Ints>(signed_bytes << (24 - shift)) >> 24;
      const Words products = (unsigned_bytes >> shift & 0xff) * reinterpret_cast<Words>(factors);
      sums = reinterpret_cast<Ints>(reinterpret_cast<Words>(sums) + products);
    }
  }

  static void DotSmall(Ints& sums, const Words& unsigned_bytes, const Words& signed_bytes) {
    Dot(sums, unsigned_bytes, signed_bytes);
  }

  template <auto Loop, typename Arguments>
  [[gnu::flatten]] static void Run(const Arguments& arguments) {
    Loop(arguments);
  }
};

#ifdef __x86_64__
// NOLINTBEGIN(portability-simd-intrinsics): these are what the compiler's own vectors lack.
struct Avx2 : VectorTypes<32> {
  static constexpr int kVectors = 2;

  [[gnu::target("avx2")]] static __m256i Mask(int64_t bytes) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(bytes)),
                              _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
  }

  [[gnu::target("avx2")]] static void Load(void* vector, const void* source, int64_t bytes) {
    const __m256 part = _mm256_maskload_ps(static_cast<const float*>(source), Mask(bytes));
    std::memcpy(vector, &part, kBytes);
  }

  // A masked store is very slow on some processors.
  [[gnu::target("avx2")]] static void Store(void* target, const void* vector, int64_t bytes) {
    __m256 part;
    std::memcpy(&part, vector, kBytes);
    auto* floats = static_cast<float*>(target);
    bytes == kBytes ? _mm256_storeu_ps(floats, part)
                    : _mm256_maskstore_ps(floats, Mask(bytes), part);
  }

  [[gnu::target("avx2")]] static void Splat(Words& result, uint32_t word) {
    result = Words{} + word;
  }

  [[gnu::target("avx2,f16c")]] static void Widen(Float16, Floats& result, const void* source) {
    result = _mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i*>(source)));
  }

  [[gnu::target("avx2")]] static void Widen(Bfloat16, Floats& result, const void* source) {
    const __m128i halves = _mm_loadu_si128(static_cast<const __m128i*>(source));
    result = _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16));
  }

  [[gnu::target("avx2")]] static void LoadBytes(Ints& result, const void* source) {
    result = reinterpret_cast<Ints>(
        _mm256_cvtepu8_epi32(_mm_loadl_epi64(static_cast<const __m128i*>(source))));
  }

  [[gnu::target("avx2")]] static void StoreBytes(void* target, const Ints& x) {
    const auto low = reinterpret_cast<__m256i>(x & 0xff);
    const __m128i halves =
        _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
    _mm_storel_epi64(static_cast<__m128i*>(target), _mm_packus_epi16(halves, halves));
  }

  [[gnu::target("avx2")]] static void Round(Floats& x) {
    x = _mm256_round_ps(x, _MM_FROUND_NEARBYINT);
  }

  // The instruction that DotSmall uses would saturate, so the bytes are widened first.
  [[gnu::target("avx2")]] static void Dot(Ints& sums, const Words& unsigned_bytes,
                                          const Words& signed_bytes) {
    const auto left = reinterpret_cast<__m256i>(unsigned_bytes);
    const auto right = reinterpret_cast<__m256i>(signed_bytes);
    const __m256i even = _mm256_madd_epi16(_mm256_and_si256(left, _mm256_set1_epi16(0xff)),
                                           _mm256_srai_epi16(_mm256_slli_epi16(right, 8), 8));
    const __m256i odd = _mm256_madd_epi16(_mm256_srli_epi16(left, 8), _mm256_srai_epi16(right, 8));
    sums = reinterpret_cast<Ints>(
        _mm256_add_epi32(reinterpret_cast<__m256i>(sums), _mm256_add_epi32(even, odd)));
  }

  [[gnu::target("avx2")]] static void DotSmall(Ints& sums, const Words& unsigned_bytes,
                                               const Words& signed_bytes) {
    const __m256i pairs = _mm256_maddubs_epi16(reinterpret_cast<__m256i>(unsigned_bytes),
                                               reinterpret_cast<__m256i>(signed_bytes));
    sums += reinterpret_cast<Ints>(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
  }

  template <auto Loop, typename Arguments>
  [[gnu::flatten, gnu::target("avx2,fma,f16c")]] static void Run(const Arguments& arguments) {
    Loop(arguments);
  }
};

struct AvxVnni : Avx2 {
  [[gnu::target("avx2,avxvnni")]] static void Dot(Ints& sums, const Words& unsigned_bytes,
                                                  const Words& signed_bytes) {
    sums = reinterpret_cast<Ints>(_mm256_dpbusd_avx_epi32(reinterpret_cast<__m256i>(sums),
                                                          reinterpret_cast<__m256i>(unsigned_bytes),
                                                          reinterpret_cast<__m256i>(signed_bytes)));
  }

  static void DotSmall(Ints& sums, const Words& unsigned_bytes, const Words& signed_bytes) {
    Dot(sums, unsigned_bytes, signed_bytes);
  }

  template <auto Loop, typename Arguments>
  [[gnu::flatten, gnu::target("avx2,fma,avxvnni")]] static void Run(const Arguments& arguments) {
    Loop(arguments);
  }
};

struct Avx512 : VectorTypes<64> {
  static constexpr int kVectors = 4;
  static constexpr __mmask16 kAllLanes = 0xffff;

  static __mmask16 Mask(int64_t bytes) { return (1U << (bytes >> 2)) - 1; }

  [[gnu::target("avx512f")]] static void Load(void* vector, const void* source, int64_t bytes) {
    const __m512 part = _mm512_maskz_loadu_ps(Mask(bytes), source);
    std::memcpy(vector, &part, kBytes);
  }

  [[gnu::target("avx512f")]] static void Store(void* target, const void* vector, int64_t bytes) {
    __m512 part;
    std::memcpy(&part, vector, kBytes);
    _mm512_mask_storeu_ps(target, Mask(bytes), part);
  }

  [[gnu::target("avx512f")]] static void Splat(Words& result, uint32_t word) {
    result = Words{} + word;
  }

  [[gnu::target("avx512f")]] static void Widen(Float16, Floats& result, const void* source) {
    const __m256i halves = _mm256_loadu_si256(static_cast<const __m256i*>(source));
    result = _mm512_maskz_cvtph_ps(kAllLanes, halves);
  }

  [[gnu::target("avx512f")]] static void Widen(Bfloat16, Floats& result, const void* source) {
    const __m256i halves = _mm256_loadu_si256(static_cast<const __m256i*>(source));
    const auto words = reinterpret_cast<Words>(_mm512_maskz_cvtepu16_epi32(kAllLanes, halves));
    result = reinterpret_cast<Floats>(words << 16);
  }

  [[gnu::target("avx512f")]] static void LoadBytes(Ints& result, const void* source) {
    const __m128i bytes = _mm_loadu_si128(static_cast<const __m128i*>(source));
    result = reinterpret_cast<Ints>(_mm512_maskz_cvtepu8_epi32(kAllLanes, bytes));
  }

  [[gnu::target("avx512f")]] static void StoreBytes(void* target, const Ints& x) {
    _mm_storeu_si128(static_cast<__m128i*>(target),
                     _mm512_maskz_cvtepi32_epi8(kAllLanes, reinterpret_cast<__m512i>(x)));
  }

  [[gnu::target("avx512f")]] static void Round(Floats& x) {
    x = _mm512_maskz_roundscale_ps(kAllLanes, x, _MM_FROUND_NEARBYINT);
  }

  template <auto Loop, typename Arguments>
  [[gnu::flatten, gnu::target("avx512f")]] static void Run(const Arguments& arguments) {
    Loop(arguments);
  }
};

struct Avx512Vnni : Avx512 {
  [[gnu::target("avx512f,avx512vnni")]] static void Dot(Ints& sums, const Words& unsigned_bytes,
                                                        const Words& signed_bytes) {
    sums = reinterpret_cast<Ints>(_mm512_dpbusd_epi32(reinterpret_cast<__m512i>(sums),
                                                      reinterpret_cast<__m512i>(unsigned_bytes),
                                                      reinterpret_cast<__m512i>(signed_bytes)));
  }

  static void DotSmall(Ints& sums, const Words& unsigned_bytes, const Words& signed_bytes) {
    Dot(sums, unsigned_bytes, signed_bytes);
  }

  template <auto Loop, typename Arguments>
  [[gnu::flatten, gnu::target("avx512f,avx512vnni")]] static void Run(const Arguments& arguments) {
    Loop(arguments);
  }
};
// NOLINTEND(portability-simd-intrinsics)

// Every processor with these two has F16C.
inline bool HasAvx2() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}
#endif

// These call `visit` on each instruction set that this processor has, the fastest first.
template <typename Visit>
void ForEachFloatIsa(Visit visit) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) {
    visit(Avx512{});
  }
  if (HasAvx2()) {
    visit(Avx2{});
  }
#endif
  visit(Portable{});
}

template <typename Visit>
void ForEachIntegerIsa(Visit visit) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vnni")) {
    visit(Avx512Vnni{});
  }
  if (HasAvx2() && __builtin_cpu_supports("avxvnni")) {
    visit(AvxVnni{});
  }
  if (HasAvx2()) {
    visit(Avx2{});
  }
#endif
  visit(Portable{});
}

}  // namespace gconv::cpu
