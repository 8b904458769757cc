#pragma once

#include <string_view>

#include "ir/graph.h"

namespace gconv::lower::passes {

// The dtype to which autocast brings an operator's floating-point operands.
enum class CastPolicy {
  kNone,
  kLow,  // The region's.
  kFloat32,
  kWidest,  // f32 if one of them is.
  // Its result's. PyTorch casts inside such an operator, for some arguments and not for others.
  kRecorded,
};

bool HasAutocastPolicy(std::string_view device);

CastPolicy AutocastPolicy(std::string_view device, const ir::OpName& op);

}  // namespace gconv::lower::passes
