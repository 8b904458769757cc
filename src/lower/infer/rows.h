#pragma once

#include <string_view>
#include <vector>

#include "base/error.h"
#include "lower/infer/infer.h"

// To add an operator, add a row to its family. A rule may always leave a size unknown.

namespace gconv::lower::infer {

using Results = std::vector<TensorInfo>;
using Rule = Results (*)(const NodeInfo& node);

struct Row {
  std::string_view op;
  Rule rule;
};

std::vector<Row> ElementwiseRows();
std::vector<Row> LayerRows();
std::vector<Row> SelectionRows();
std::vector<Row> SequenceRows();
std::vector<Row> ShapeRows();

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
