#include "files/crc32.h"

#include <array>
#include <cstring>

#ifdef __x86_64__
#include <wmmintrin.h>
#endif

// zlib's crc32 does not use carry-less multiplication, and is several times slower than this.
// A remainder is a polynomial over GF(2) whose top bit is the constant term.

namespace gconv {
namespace {

constexpr uint32_t kPolynomial = 0xedb88320;

constexpr uint32_t TimesPowerOfX(uint32_t remainder, int power) {
  for (int i = 0; i < power; ++i) {
    remainder = (remainder >> 1) ^ ((remainder & 1) != 0 ? kPolynomial : 0);
  }
  return remainder;
}

constexpr std::array<uint32_t, 256> kShiftedBytes = [] {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    table[byte] = TimesPowerOfX(byte, 8);
  }
  return table;
}();

uint32_t Extend(uint32_t remainder, Bytes bytes) {
  for (const std::byte byte : bytes) {
    remainder = (remainder >> 8) ^ kShiftedBytes[(remainder ^ static_cast<uint32_t>(byte)) & 0xff];
  }
  return remainder;
}

#ifdef __x86_64__
constexpr int kBlockSize = 64;

// The factor that moves 64 bits of the message on by `power` bits.
constexpr int64_t Factor(int power) {
  return int64_t{TimesPowerOfX(uint32_t{1} << 31, power)} << 1;
}

// Extend, for a whole number of blocks. Each block is multiplied into the place of the next and
// added to it, which keeps the remainder, until a single block is left.
[[gnu::target("pclmul")]] uint32_t ExtendByBlocks(uint32_t remainder, Bytes bytes) {
  constexpr int64_t kForFirstHalf = Factor(8 * kBlockSize + 32);
  constexpr int64_t kForSecondHalf = Factor(8 * kBlockSize - 32);
  const __m128i factors = _mm_set_epi64x(kForSecondHalf, kForFirstHalf);
  struct Lane {
    __m128i bits;
  };
  std::array<Lane, kBlockSize / sizeof(Lane)> block;
  std::memcpy(block.data(), bytes.data(), kBlockSize);
  block[0].bits ^= _mm_cvtsi32_si128(static_cast<int>(remainder));
  for (size_t offset = kBlockSize; offset < bytes.size();) {
#pragma GCC unroll 4
    for (Lane& lane : block) {
      lane.bits = _mm_clmulepi64_si128(lane.bits, factors, 0x00) ^
                  _mm_clmulepi64_si128(lane.bits, factors, 0x11) ^
                  _mm_loadu_si128(reinterpret_cast<const __m128i*>(&bytes[offset]));
      offset += sizeof(Lane);
    }
  }
  return Extend(0, std::as_bytes(std::span(block)));
}
#endif

}  // namespace

uint32_t Crc32(Bytes bytes, uint32_t before) {
  uint32_t remainder = ~before;
#ifdef __x86_64__
  const size_t whole = bytes.size() / kBlockSize * kBlockSize;
  if (whole > 0 && __builtin_cpu_supports("pclmul")) {
    remainder = ExtendByBlocks(remainder, bytes.first(whole));
    bytes = bytes.subspan(whole);
  }
#endif
  return ~Extend(remainder, bytes);
}

}  // namespace gconv
