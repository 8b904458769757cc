#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "gconv/dtype.h"

// A chain is a run of cheap f32 operations, each on the result of the one before. It is applied to
// as many elements at a time as the registers hold, so that no intermediate result passes through
// memory.

namespace gconv::cpu {

struct ChainLink {
  enum class Kind : uint8_t {
    // The running value is the first operand.
    kAdd,
    kSub,
    kMul,
    kDiv,
    kMin,  // The operand of these two is never NaN.
    kMax,
    // These have no other operand. The last two cast to that dtype and back.
    kRound,
    kThroughUInt8,
    kThroughInt8,
  };

  Kind kind;
  bool is_scalar;  // Whether one number is the operand for every element.
  const float* operand;
};

// The source and the target are f32, u8 or i8, and may be the same memory. A value that is cast to
// 8 bits must be below 2^31.
struct Chain {
  DType from;
  DType to;
  std::span<const ChainLink> links;
  int64_t count;
  const std::byte* source;
  std::byte* target;
};

using ChainLoop = void (*)(const Chain& chain);

// Returns the loops that this processor can run, the fastest first.
std::span<const ChainLoop> ChainLoops();

}  // namespace gconv::cpu
