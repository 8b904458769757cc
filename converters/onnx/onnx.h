#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "base/array.h"
#include "base/storage.h"
#include "files/loss.h"
#include "ir/module.h"

// ONNX in and out. docs/reference/formats.md says what is kept, what may change and what is
// refused.

namespace gconv::onnx {

// Whether `file` is plausibly a model, even one that is cut short.
bool Recognizes(const Storage& file);

// Returns a verified module whose tensors are, where their encoding allows, slices of `file` or of
// its external data, which is looked for beside `path`.
ir::Module Read(const Storage& file, const std::filesystem::path& path);

// Protobuf reads no larger message.
inline constexpr uint64_t kMaxFileSize = INT32_MAX;

// Writes atomically. If the file would be larger than `inline_limit`, its large tensors go to a
// side file. Throws kUnsupported unless the module has a main method made of ONNX's kind of node.
void Write(const ir::Module& module, const std::filesystem::path& path, const LossHandler& on_loss,
           uint64_t inline_limit = kMaxFileSize);

// Checks a node's inputs, outputs, attributes and dtypes against its operator's schema, and throws
// kBadFile if they break it. Returns the type that the schema gives each output, or nothing if the
// standard has no such operator. These types have no shapes, and any of them may be unknown.
std::optional<std::vector<ir::Type>> CheckSchema(const ir::Node& node, const ir::State& state,
                                                 int64_t opset,
                                                 std::span<const ir::Type> input_types);

// A file that holds one TensorProto, as in ONNX's test data.
NamedArray ReadTensor(const Storage& file);
void WriteTensor(const NamedArray& tensor, const std::filesystem::path& path);

// Whether the standard defines `op` at `opset` in terms of other operators.
bool HasDefinition(const ir::OpName& op, int64_t opset);

// The standard's definition of `node`'s operator at `opset`, as a module whose only function has
// Role::kOperator; or nothing if there is none for this node and these types, one for each input.
// The function holds the defaults of its attributes, and one result for each of the node's outputs.
// Its nodes follow its own opsets, which may differ from `opset`. A node that breaks the
// operator's schema throws kBadFile.
//
// The first call builds ONNX's schema registry, which takes over 10 ms.
std::optional<ir::Module> Definition(const ir::Node& node, int64_t opset,
                                     std::span<const ir::Type> input_types);

}  // namespace gconv::onnx
