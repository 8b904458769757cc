#pragma once

#include "prim/builder.h"

namespace gconv::trace {

// The builder's note on a past that the session keeps: it is the start of `buffer`, which has room
// for one call's tokens after it. Only the first `length` of its positions are in use, and the rest
// of the buffer is zeros.
struct GrowingCache {
  prim::expr::Value buffer;
  prim::expr::Value length;  // An i64 scalar.
};

}  // namespace gconv::trace
