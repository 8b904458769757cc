#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "gconv/dtype.h"
#include "ir/type.h"

namespace gconv::lower::infer {

using Dims = std::vector<ir::Dim>;

// What is known of a tensor before it is computed. The dtype and rank are always known. Two
// symbolic sizes with the same text are equal, and the text is not otherwise interpreted.
struct TensorInfo {
  DType dtype = DType::kUndefined;
  Dims dims;
  // The elements of a short i64 tensor of rank 0 or 1, which may go on to be sizes or axes.
  std::optional<Dims> elements;
};

inline std::optional<int64_t> Fixed(const ir::Dim& dim) {
  const auto* size = std::get_if<int64_t>(&dim);
  return size != nullptr ? std::optional(*size) : std::nullopt;
}

// Whether two sizes are sure to be equal.
inline bool Same(const ir::Dim& a, const ir::Dim& b) {
  return a == b && !std::holds_alternative<std::monostate>(a);
}

bool Same(const Dims& a, const Dims& b);

// What holds of a tensor that may be either of two. Throws kBadFile if dtypes or ranks differ.
TensorInfo Either(const TensorInfo& a, const TensorInfo& b);

// Every size, if all are fixed.
std::optional<std::vector<int64_t>> Fixed(const Dims& dims);

// These throw kBadFile if the sizes cannot broadcast, or if the axis is out of range. An axis may
// count from the end.
Dims Broadcast(const Dims& a, const Dims& b);
int64_t Axis(int64_t axis, int64_t rank);

// The axes from `first` up to, but not including, `end`.
std::vector<int64_t> AxisRange(int64_t first, int64_t end);

}  // namespace gconv::lower::infer
