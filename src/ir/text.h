#pragma once

#include <functional>
#include <string>

#include "ir/module.h"

// Prints a module and its parts for people to read, in Python's spelling. All names are escaped.

namespace gconv::ir {

// How to print the parts of a Datum that refer to a module's tables.
struct References {
  std::function<std::string(ValueId)> value;
  std::function<std::string(TensorId)> tensor;
};

// Different data give different text, except for the payloads of NaNs and for regions.
std::string ToString(const Datum& datum, const References& references);
std::string ToString(const Device& device);

// Its range, such as "1 <= batch <= 64".
std::string ToString(const SizeSymbol& symbol);

// Where in a PyTorch model a node comes from, such as "encoder.fc, model.py:41"; empty if unknown.
std::string Provenance(const Node& node);

// Such as "(x, *, scale=2.0) -> {"logits": output_0}".
std::string ToString(const Signature& signature, const References& references);

// A listing of every function: one node a line, with its types and attributes, and its regions
// indented below it. The text is for debugging, and nothing parses it.
std::string ToText(const Module& module);

}  // namespace gconv::ir
