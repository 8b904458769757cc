#pragma once

#include <string>
#include <utility>
#include <vector>

namespace gconv::ir {

// Ordered, and keys may repeat, as in ONNX.
using Properties = std::vector<std::pair<std::string, std::string>>;

// Annotations on a part of a module. They never change its results.
struct Notes {
  std::string doc;
  Properties metadata;
  // The fields of the ONNX message that this part came from and that the IR has no place for, in
  // protobuf's encoding. Only the ONNX converter looks inside; every other format carries it.
  std::string onnx_residue;

  bool empty() const { return doc.empty() && metadata.empty() && onnx_residue.empty(); }
  bool operator==(const Notes&) const = default;
};

}  // namespace gconv::ir
