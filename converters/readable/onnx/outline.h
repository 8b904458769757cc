#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "converters/readable/onnx/layer_patterns.h"
#include "converters/readable/onnx/names.h"
#include "converters/readable/syntax/syntax.h"
#include "ir/module.h"

namespace gconv::readable::onnx {

// Where the parts of an ONNX model go in a tree of modules. The paths are made of identifiers.
struct Outline {
  struct Layer {
    Expression constructor;
    bool is_transposed;
  };

  std::vector<std::string> origins;  // By node.
  std::map<std::string, std::string> classes;
  std::map<std::string, Layer> layers;
  std::unordered_map<ir::EntryId, std::string> paths;
  std::unordered_set<ir::EntryId>
      literals;     // Sizes, axes and the like, which are written in place.
  PathNamer namer;  // That gave out the paths.
};

// Whether the module can be printed as classes: it is one graph of a known opset, with no regions
// or defaults, and PyTorch has the dtypes of its weights.
bool HasOutline(const ir::Module& module);

Outline OutlineOf(const ir::Module& module);

// The code for a tensor that is small enough to be written in place.
std::optional<Code> LiteralOf(const ir::State& state, ir::TensorId id);

}  // namespace gconv::readable::onnx
