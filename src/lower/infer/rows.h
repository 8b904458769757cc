#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "lower/infer/infer.h"

// To add an operator, add a row to its family. A size that a rule leaves open is never wrong.

namespace gconv::lower::infer {

using Results = std::vector<TensorInfo>;

struct Row {
  std::string_view op;
  Results (*rule)(const NodeInfo& node);
};

std::span<const Row> ElementwiseRows();
std::span<const Row> LayerRows();
std::span<const Row> SelectionRows();
std::span<const Row> SequenceRows();
std::span<const Row> ShapeRows();

// The dtype and sizes of the first input.
Results LikeInput(const NodeInfo& node);

// Which of `rank` axes are listed. None may be listed twice.
std::vector<bool> AxisMask(const Shape& axes, int64_t rank);

inline void Require(bool condition, std::string_view problem) {
  if (!condition) {
    Fail(ErrorCode::kBadFile, "{}", problem);
  }
}

}  // namespace gconv::lower::infer
