// ONNX's schemas are read as tables. Their inference functions are never called, since those trust
// their input: a malformed node can make one divide by zero, read out of bounds or fill all memory.

#include <algorithm>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include <onnx/defs/schema.h>

#include "base/text.h"
#include "converters/onnx/attributes.h"
#include "converters/onnx/onnx.h"
#include "converters/onnx/opsets.h"
#include "converters/onnx/types.h"

namespace gconv::onnx {
namespace {

using FormalParameter = proto::OpSchema::FormalParameter;

void CheckArguments(const proto::OpSchema& schema, const ir::Node& node, const ir::State& state) {
  proto::NodeProto call;
  call.set_op_type(node.op.name);
  for (const ir::Datum& input : node.inputs) {
    call.add_input(input.Is<ir::None>() ? "" : "input");
  }
  for (const std::optional<ir::ValueId> output : node.outputs) {
    call.add_output(output ? "output" : "");
  }
  TensorWriter tensors(state);
  for (const ir::Attribute& attribute : node.attributes) {
    *call.add_attribute() =
        WriteAttribute(attribute, tensors, [](ir::GraphId) { return proto::GraphProto(); });
  }
  try {
    schema.Verify(call);
  } catch (const std::runtime_error& error) {
    Fail(ErrorCode::kBadFile, "it breaks its operator's rules: {}", Escape(error.what()));
  }
}

// The last parameter may be variadic.
const FormalParameter& ParameterAt(const std::vector<FormalParameter>& parameters, size_t index) {
  return parameters.at(std::min(index, parameters.size() - 1));
}

ir::Type AllowedType(proto::DataType name) {
  return ReadType(proto::Utils::DataTypeUtils::ToTypeProto(name));
}

}  // namespace

std::optional<std::vector<ir::Type>> CheckSchema(const ir::Node& node, const ir::State& state,
                                                 int64_t opset,
                                                 std::span<const ir::Type> input_types) {
  const proto::OpSchema* schema = proto::OpSchemaRegistry::Schema(
      node.op.name, static_cast<int>(std::clamp<int64_t>(opset, 0, INT32_MAX)),
      DomainForFile(node.op.domain));
  if (schema == nullptr) {
    return std::nullopt;
  }
  CheckArguments(*schema, node, state);

  std::map<std::string, ir::Type> bound;  // By type parameter, such as "T".
  for (size_t i = 0; i < input_types.size(); ++i) {
    const ir::Type& type = input_types[i];
    if (type.kind == ir::TypeKind::kUnknown) {
      continue;
    }
    const FormalParameter& parameter = ParameterAt(schema->inputs(), i);
    if (std::ranges::count(parameter.GetTypes(), type, AllowedType) == 0) {
      Fail(ErrorCode::kBadFile, "its input {} has the unsupported type {}", i, ToString(type));
    }
    if (parameter.GetIsHomogeneous()) {
      const ir::Type& earlier = bound.emplace(parameter.GetTypeStr(), type).first->second;
      if (earlier != type) {
        Fail(ErrorCode::kBadFile, "its inputs have the inconsistent types {} and {}",
             ToString(earlier), ToString(type));
      }
    }
  }

  std::vector<ir::Type> types;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const FormalParameter& parameter = ParameterAt(schema->outputs(), i);
    const proto::DataTypeSet& allowed = parameter.GetTypes();
    types.push_back(allowed.size() == 1 ? AllowedType(*allowed.begin())
                                        : bound[parameter.GetTypeStr()]);
  }
  return types;
}

}  // namespace gconv::onnx
