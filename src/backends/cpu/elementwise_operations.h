#pragma once

#include <cstdint>
#include <span>
#include <variant>
#include <vector>

#include "backends/cpu/chain.h"
#include "schedule/schedule.h"

namespace gconv::cpu {

// One pass over a tile. There is one for each instruction of an elementwise program.
struct TileOperation {
  // It has been merged into a chain, or is a scalar that only chains read.
  struct Unused {};

  struct Call {
    schedule::Apply apply;
    DType from;
  };

  struct Link {
    ChainLink::Kind kind;
    // An earlier operation's tile, or the one element of a literal or an input.
    std::variant<std::monostate, size_t, float, schedule::Load> operand;
  };

  struct Linked {
    size_t source;
    DType from;
    std::vector<Link> links;
  };

  std::variant<Unused, schedule::Load, schedule::Literal, Call, Linked> action;
  DType dtype;
  int64_t width;
};

// Merges into chains all that it can.
std::vector<TileOperation> TileOperationsOf(std::span<const schedule::Instruction> program,
                                            std::span<const schedule::View> inputs);

}  // namespace gconv::cpu
