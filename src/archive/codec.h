#pragma once

#include <cstddef>
#include <span>

#include "base/storage.h"
#include "gconv/dtype.h"

// Weights repeat nothing, so zstd alone gains little. What is predictable in them is the exponent,
// or the high bytes of their difference from a base. This codec gathers such bytes into planes of
// their own for zstd's entropy coder, and copies the rest.
//
// A chunk has at most kChunkSize bytes. A thread that uses the codec keeps a few megabytes for it.

namespace gconv::archive {

// Replaces the start of `chunk` with its encoding, and returns the size of that. If too little
// would be saved to be worth decoding, it changes nothing and returns the size of `chunk`.
// `base` is empty or as long as `chunk`. Any `dtype` is lossless, and the right one is smallest.
size_t Compress(std::span<std::byte> chunk, DType dtype, Bytes base = {});

// Whether an encoding lists only the elements that differ from the base.
bool IsSparse(Bytes stored);

// Returns whether `stored` is an encoding of exactly the size of `chunk`, which holds the base's
// bytes to begin with if `has_base`.
bool Decompress(Bytes stored, bool has_base, std::span<std::byte> chunk);

}  // namespace gconv::archive
