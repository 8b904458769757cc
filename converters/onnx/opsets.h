#pragma once

#include <optional>
#include <string>
#include <vector>

#include "converters/onnx/residue.h"
#include "ir/function.h"

// Operators' domains, and their versions.

namespace gconv::onnx {

// A file's "" and "ai.onnx" are ir::kOnnxDomain. A custom domain that reads like one of the IR's
// own gains an underscore: "aten" is "aten_", and "aten_" is "aten__". Spelling ir::kAtenDomain, or
// no domain, for a file throws kUnsupported.
std::string DomainFromFile(const std::string& spelling);
std::string DomainForFile(const std::string& domain);

std::vector<ir::Opset> TakeOpsets(Repeated<proto::OperatorSetIdProto>& imports);
void PutOpsets(Repeated<proto::OperatorSetIdProto>& imports, const std::vector<ir::Opset>& opsets);

// Files before this IR version import nothing, and mean ONNX's first opset.
inline constexpr int64_t kFirstIrVersionWithOpsets = 3;

inline std::vector<ir::Opset> ImpliedOpsets() {
  return {{std::string(ir::kOnnxDomain), 1}};
}

// The first operator in `function` whose domain it does not import.
std::optional<ir::OpName> FindUnimported(const ir::Function& function);

// Adds the imports that onnxruntime lets a model leave out, such as com.microsoft. Returns the
// first operator that still has none.
std::optional<ir::OpName> CompleteImports(ir::Function& function);

// For a node or a function, which keep the operator's `name` in different fields.
template <typename Message>
ir::OpName TakeOpName(Message& message, std::string name) {
  ir::OpName op{DomainFromFile(message.domain()), std::move(name),
                TakeText(message, &Message::overload, &Message::clear_overload)};
  if (op.domain != ir::kOnnxDomain) {
    message.clear_domain();
  }
  return op;
}

template <typename Message>
void PutDomainAndOverload(Message& message, const ir::OpName& op) {
  const std::string spelling = DomainForFile(op.domain);
  if (DomainFromFile(message.domain()) != op.domain) {
    message.set_domain(spelling);
  }
  PutText(message, &Message::overload, &Message::mutable_overload, op.overload);
}

}  // namespace gconv::onnx
