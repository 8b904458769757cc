// Recurrent networks, spectra, and the folding of a sequence of patches into an image.

#include "lower/infer/rows.h"

namespace gconv::lower::infer {
namespace {

Results Recurrent(const NodeInfo& node) {
  Require(node.Rank(0) == 3 && node.Rank(2) == 3, "its input and weights must have rank 3");
  const TensorInfo& x = node.Input(0);
  const Dims& recurrence = node.Input(2).dims;
  const TensorInfo state{x.dtype, {recurrence[0], x.dims[1], recurrence[2]}};
  return {{x.dtype, {x.dims[0], recurrence[0], x.dims[1], recurrence[2]}}, state, state};
}

Results Col2Im(const NodeInfo& node) {
  Require(node.Rank(0) == 3, "its input must have rank 3");
  const TensorInfo& x = node.Input(0);
  Dims dims = node.Elements(1);
  dims.insert(dims.begin(), {x.dims[0], ir::Dim()});
  return {{x.dtype, dims}};
}

}  // namespace

std::vector<Row> SequenceRows() {
  return {
      {"Col2Im", Col2Im}, {"DFT", LikeInput},  // Of complex numbers, at their own length.
      {"GRU", Recurrent}, {"LSTM", Recurrent}, {"RNN", Recurrent},
  };
}

}  // namespace gconv::lower::infer
