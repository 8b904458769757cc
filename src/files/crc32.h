#pragma once

#include <cstdint>

#include "base/storage.h"

namespace gconv {

// The checksum that zip files use. `before` is that of any bytes that precede these.
uint32_t Crc32(Bytes bytes, uint32_t before = 0);

}  // namespace gconv
