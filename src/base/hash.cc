#include "base/hash.h"

#include <algorithm>

#include <xxhash.h>

#include "base/format.h"

namespace gconv {

uint64_t HashWithAvx2(const void* bytes, size_t size);  // In hash_avx2.cc.

uint64_t Hash(Bytes bytes) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) {
    return HashWithAvx2(bytes.data(), bytes.size());
  }
#endif
  return XXH3_64bits(bytes.data(), bytes.size());
}

std::string HexDigest(std::span<const Bytes> parts) {
  return HexDigestOfStream([&](const auto& add) { std::ranges::for_each(parts, add); });
}

std::string HexDigestOfStream(
    const std::function<void(const std::function<void(Bytes)>&)>& produce) {
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  produce([&](Bytes part) { XXH3_64bits_update(&state, part.data(), part.size()); });
  return Format("{:016x}", XXH3_64bits_digest(&state));
}

}  // namespace gconv
