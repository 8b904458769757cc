#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "base/storage.h"

// XXH3 finds damage and names files. It is no defence against forgery.

namespace gconv {

// XXH3-64, with seed 0.
uint64_t Hash(Bytes bytes);

// The Hash of the pieces' concatenation, as 16 hexadecimal digits.
std::string HexDigest(std::span<const Bytes> pieces);

// The same, for the pieces that `produce` hands to its argument.
std::string HexDigestOfStream(
    const std::function<void(const std::function<void(Bytes)>&)>& produce);

}  // namespace gconv
