#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "base/storage.h"

// XXH3 detects damage and gives side files their names. It is no defence against forgery.

namespace gconv {

// XXH3-64, with seed 0.
uint64_t Hash(Bytes bytes);

// The Hash of the parts' concatenation, as 16 hexadecimal digits.
std::string HexDigest(std::span<const Bytes> parts);

// The same digest, for the parts that `produce` hands to its argument.
std::string HexDigestOfStream(
    const std::function<void(const std::function<void(Bytes)>&)>& produce);

}  // namespace gconv
