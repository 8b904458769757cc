#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "converters/readable/tree/layers.h"
#include "ir/function.h"
#include "ir/state.h"

// The nodes of an ONNX graph that one of torch.nn's layers would compute.

namespace gconv::readable::onnx {

// Those of layers.py.
const tree::Layers& OnnxLayers();

// The subject of a record, at the path of a Linear whose weight is stored as MatMul takes it.
inline constexpr std::string_view kTransposedSubject = "transposed";

struct LayerMatch {
  std::string family;                            // Such as "Conv". Its class may add "2d".
  size_t dims = 0;                               // Of a convolution.
  std::map<std::string, std::string> arguments;  // As code.
  std::map<std::string, ir::ValueId> tensors;    // By their names in the layer.
  bool is_transposed = false;
  size_t last;  // The position of its last node.
};

// A graph's body, with what each value is known to be.
class GraphFacts {
 public:
  GraphFacts(const ir::Function& function, const ir::State& state);

  // Of a weight, or of the result of a node that IsConstant.
  std::optional<ir::TensorId> TensorOf(ir::ValueId id) const { return tensors_[Index(id)]; }
  size_t Readers(ir::ValueId id) const { return readers_[Index(id)]; }
  // A Constant that holds a tensor, and is no result of the graph.
  bool IsConstant(const ir::Node& node) const;

  // The layer whose first node is at this position.
  std::optional<LayerMatch> LayerAt(size_t position) const;

 private:
  // Null, unless the input is a dense tensor of floats.
  const Shape* ShapeAt(const ir::Node& node, size_t input) const;
  bool AddTensors(const ir::Node& node, std::span<const char* const> names,
                  LayerMatch& match) const;
  bool MatchConv(const ir::Node& node, LayerMatch& match) const;
  bool MatchLinear(const ir::Node& node, LayerMatch& match) const;
  bool MatchNorm(const ir::Node& node, LayerMatch& match) const;
  void AddBias(int64_t features, LayerMatch& match) const;

  const ir::Function& function_;
  const ir::State& state_;
  std::vector<std::optional<ir::TensorId>> tensors_;  // By value.
  std::vector<size_t> readers_;
  std::vector<bool> is_result_;
};

}  // namespace gconv::readable::onnx
