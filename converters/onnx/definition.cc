#include <algorithm>
#include <exception>
#include <map>
#include <string>
#include <vector>

#include <onnx/defs/schema.h>

#include "base/text.h"
#include "converters/onnx/attributes.h"
#include "converters/onnx/function_reader.h"
#include "converters/onnx/onnx.h"
#include "converters/onnx/opsets.h"
#include "converters/onnx/types.h"
#include "ir/verify.h"

namespace gconv::onnx {
namespace {

using proto::FunctionProto;
using proto::OpSchema;

int AsVersion(int64_t opset) {
  return static_cast<int>(std::clamp<int64_t>(opset, 0, INT32_MAX));
}

// The operator's schema, if that has a function body.
const OpSchema* FindDefined(const ir::OpName& op, int64_t opset) {
  if (op.domain.empty() || op.domain == ir::kAtenDomain) {
    return nullptr;
  }
  const OpSchema* schema =
      proto::OpSchemaRegistry::Schema(op.name, AsVersion(opset), DomainForFile(op.domain));
  const bool defined =
      schema != nullptr && (schema->HasFunction() || schema->HasContextDependentFunction());
  return defined ? schema : nullptr;
}

// Whether the node's attributes mean anything without its module.
bool IsSelfContained(const ir::Node& node) {
  bool refers = false;
  const auto note = [&](const auto&) { refers = true; };
  ir::ForEachArgument<ir::TensorId>(node, note);
  ir::ForEachArgument<ir::GraphId>(node, note);
  ir::ForEachArgument<ir::AttributeRef>(node, note);
  return !refers;
}

// The node as a schema sees it. Its values' names tell only which are left out.
proto::NodeProto ToCall(const ir::Node& node) {
  proto::NodeProto call;
  call.set_op_type(node.op.name);
  PutDomainAndOverload(call, node.op);
  for (const ir::Datum& input : node.inputs) {
    call.add_input(input.Is<ir::None>() ? "" : "input");
  }
  for (const std::optional<ir::ValueId> output : node.outputs) {
    call.add_output(output ? "output" : "");
  }
  const ir::State no_state;
  TensorWriter no_tensors(no_state);
  for (const ir::Attribute& attribute : node.attributes) {
    *call.add_attribute() = WriteAttribute(attribute, no_tensors, nullptr);
  }
  return call;
}

// A schema has a body for each of some opsets, all with one meaning. The nearest is the likeliest
// to use the same operators as the rest of the model.
int NearestVersion(const std::vector<int>& ascending, int opset) {
  const auto later = std::ranges::upper_bound(ascending, opset);
  return later == ascending.begin() ? *later : *std::prev(later);
}

std::optional<FunctionProto> BuildBody(const OpSchema& schema, const proto::NodeProto& call,
                                       int opset, const std::vector<proto::TypeProto>& types) {
  schema.Verify(call);
  if (schema.HasFunction()) {
    return *schema.GetFunction(NearestVersion(schema.function_opset_versions(), opset));
  }
  FunctionProto body;
  const bool built = schema.BuildContextDependentFunction(
      proto::FunctionBodyBuildContextImpl(call, types), body,
      NearestVersion(schema.context_dependent_function_opset_versions(), opset));
  return built ? std::optional(std::move(body)) : std::nullopt;
}

// A body lists all of its operator's outputs, but may compute only those that the call takes. The
// first is substituted for any that the call skips.
void MatchOutputs(FunctionProto& body, const proto::NodeProto& call) {
  while (body.output_size() > call.output_size()) {
    body.mutable_output()->RemoveLast();
  }
  for (int i = 1; i < body.output_size(); ++i) {
    if (call.output(i).empty()) {
      body.set_output(i, body.output(0));
    }
  }
}

void AddDefaults(FunctionProto& body, const OpSchema& schema) {
  const std::map<std::string, OpSchema::Attribute> by_name(schema.attributes().begin(),
                                                           schema.attributes().end());
  body.clear_attribute();
  for (const auto& [name, attribute] : by_name) {
    if (attribute.default_value.has_type()) {
      *body.add_attribute_proto() = attribute.default_value;
    } else {
      body.add_attribute(name);
    }
  }
}

ir::Module ToModule(const FunctionProto& body) {
  ir::Module module;
  TensorReader tensors(Storage::Copy(AsBytes(Serialize(body))), module.state);
  FunctionProto message;
  tensors.ParseFile(wire::Message::kFunction, message);
  module.functions.push_back(ReadLocalFunction(message, tensors));
  ir::Verify(module);
  return module;
}

}  // namespace

bool HasDefinition(const ir::OpName& op, int64_t opset) {
  return FindDefined(op, opset) != nullptr;
}

std::optional<ir::Module> Definition(const ir::Node& node, int64_t opset,
                                     std::span<const ir::Type> input_types) {
  const OpSchema* schema = FindDefined(node.op, opset);
  if (schema == nullptr || !IsSelfContained(node)) {
    return std::nullopt;
  }

  const proto::NodeProto call = ToCall(node);
  std::vector<proto::TypeProto> types;
  std::ranges::transform(input_types, std::back_inserter(types), WriteType);
  std::optional<FunctionProto> body;
  try {
    body = BuildBody(*schema, call, AsVersion(opset), types);
  } catch (const std::exception& error) {
    Fail(ErrorCode::kBadFile, "it breaks its operator's rules: {}", Escape(error.what()));
  }
  if (!body) {
    return std::nullopt;
  }
  MatchOutputs(*body, call);
  AddDefaults(*body, *schema);
  return ToModule(*body);
}

}  // namespace gconv::onnx
