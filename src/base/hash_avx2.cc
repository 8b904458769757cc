// xxHash chooses its instructions as it is compiled, so this file alone is compiled for AVX2. It
// includes nothing that another file could end up sharing.

#include <xxhash.h>

namespace gconv {

uint64_t HashWithAvx2(const void* bytes, size_t size) {
  return XXH3_64bits(bytes, size);
}

}  // namespace gconv
