#pragma once

#include "ir/module.h"

namespace gconv::type_inference {

// Replaces the types in a module of ONNX's operators with those that follow from its inputs and
// weights. What does not follow becomes unknown, with two exceptions, where the declared type is
// all there is to go by: the results of operators outside ONNX's standard, and the dtype and rank
// of an output. Throws kBadFile if a node is unsound, or if an input or output is left with no
// type. The module then has the types that were found.
void InferOnnxTypes(ir::Module& module);

}  // namespace gconv::type_inference
