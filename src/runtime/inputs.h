#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "base/array.h"
#include "ir/guards.h"
#include "ir/module.h"
#include "runtime/named_value.h"

// A function's inputs, as callers see them.

namespace gconv::runtime {

// The main method of a module from the file `path`. Throws kUnsupported if it has no graph.
const ir::Function& MainMethod(const ir::Module& module, const std::filesystem::path& path);

// Nothing if the size is unknown or symbolic, or negative, as some exporters write an unknown one.
std::optional<int64_t> FixedSize(const ir::Dim& dim);

// A Python number is passed as a tensor of rank 0. Any other type stays as it is.
ir::Type AsTensor(const ir::Type& type);

// Those that have no default, in order.
std::vector<const ir::Value*> RequiredInputs(const ir::Function& function);

// Puts `given` in the function's order, with gaps where defaults serve. Throws kInvalidInput for a
// name that is unknown, repeated or missing, for a dtype or shape other than the declared one, or
// for sizes outside a PyTorch model's guards. An optional that is left out is empty. A caller that
// makes many calls passes the function's `guards`, so that they are parsed only once.
std::vector<std::optional<NamedValue>> MatchValues(const ir::Function& function,
                                                   const NamedArrays& given,
                                                   const ir::Guards* guards = nullptr);

// The same, for callers that take only tensors. Any other input throws kUnsupported.
std::vector<std::optional<Array>> MatchInputs(const ir::Function& function,
                                              const NamedArrays& given);

// Whether the module is PyTorch code that leaves an input's type to each call. A module with
// buffers never does, since each new type needs a new runner, which would forget what earlier calls
// wrote.
bool IsTypedByCall(const ir::Module& module);

// The declared type of each input, or where there is none, that of the tensor given for it.
std::vector<ir::Type> TypesOfCall(const ir::Function& method, const NamedArrays& inputs);

// The position among the functions of the method's first variant that the inputs fit. If it has
// only one, that is not checked.
size_t ChooseVariant(const ir::Module& module, std::string_view method, const NamedArrays& given);

}  // namespace gconv::runtime
