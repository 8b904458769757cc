#include <algorithm>
#include <charconv>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include <onnx/shape_inference/implementation.h>

#include "base/text.h"
#include "converters/onnx/child_process.h"
#include "converters/onnx/function_writer.h"
#include "converters/onnx/onnx.h"
#include "converters/onnx/opsets.h"
#include "converters/onnx/types.h"
#include "ir/inlining.h"

namespace gconv::onnx {
namespace {

// What inference may take. A node of 30 bytes may be given a type of some kilobytes.
constexpr uint64_t kLeastMemory = uint64_t{128} << 20;
constexpr uint64_t kMemoryPerByte = 256;

// The types of a function's values, by position.
using Types = std::vector<ir::Type>;

// Only the outputs of an operator that ONNX does not know have types that it must take on trust.
bool IsForeign(const ir::Module& module, const ir::OpName& op) {
  return op.domain != ir::kOnnxDomain && !op.domain.starts_with("ai.onnx") &&
         std::ranges::count(module.functions, op, &ir::Function::name) == 0;
}

// The main function with each value named for its position, and with the types that stay true.
ir::Function Stripped(const ir::Module& module) {
  const ir::Function& original = *module.main();
  ir::Function function = original;
  size_t position = 0;
  for (ir::Value& value : function.values) {
    value = {std::to_string(position++)};
  }
  const auto keep = [&](ir::ValueId id) { function.values[id].type = original.values[id].type; };
  std::ranges::for_each(function.body().inputs, keep);
  for (ir::Graph& graph : function.graphs) {
    graph.notes = {};
    for (const ir::Node& node : graph.nodes) {
      for (const std::optional<ir::ValueId> output : node.outputs) {
        if (output && IsForeign(module, node.op)) {
          keep(*output);
        }
      }
    }
    for (ir::Result& result : graph.results) {
      result = {result.value};
    }
  }
  return function;
}

// Inference makes up a name for each size that it does not know, and has no limit on rank.
void ForgetMadeUpSizes(ir::Type& type) {
  std::ranges::for_each(type.element, ForgetMadeUpSizes);
  if (type.shape && std::ssize(*type.shape) > kMaxRank) {
    type.shape.reset();
  }
  for (size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
    ir::Dim& size = (*type.shape)[axis];
    if (const auto* name = std::get_if<std::string>(&size); name && name->starts_with("unk__")) {
      size = {};
    }
  }
}

void Collect(const proto::GraphProto& graph, Types& types) {
  for (const auto* declarations : {&graph.input(), &graph.value_info(), &graph.output()}) {
    for (const proto::ValueInfoProto& declaration : *declarations) {
      ir::Type type = ReadType(declaration.type());
      ForgetMadeUpSizes(type);
      const std::string& name = declaration.name();
      size_t position = types.size();
      std::from_chars(name.data(), name.data() + name.size(), position);
      if (type.kind != ir::TypeKind::kUnknown && position < types.size()) {
        types[position] = std::move(type);
      }
    }
  }
  for (const proto::NodeProto& node : graph.node()) {
    for (const proto::AttributeProto& attribute : node.attribute()) {
      Collect(attribute.g(), types);
    }
  }
}

// ONNX's inference takes attributes and sizes on trust: some make it divide by zero, read out of
// bounds or fill all memory. So it has a process of its own.
proto::GraphProto InferApart(const std::string& model_bytes) {
  const auto infer = [&] {
    auto model = Parse<proto::ModelProto>(AsBytes(model_bytes), "it");
    proto::shape_inference::InferShapes(model, proto::OpSchemaRegistry::Instance(),
                                        proto::ShapeInferenceOptions(false, 0, true));
    return Serialize(model.graph());
  };
  proto::OpSchemaRegistry::Schema("Identity");  // Building the registry takes a lock.
  const uint64_t memory = kLeastMemory + kMemoryPerByte * model_bytes.size();
  const std::optional<std::string> graph =
      WithContext("inferring its types", [&] { return RunInChild(infer, memory); });
  if (!graph) {
    Fail(ErrorCode::kUnsupported, "ONNX's inference failed");
  }
  return Parse<proto::GraphProto>(AsBytes(*graph), "it");
}

// `function` is the module's main one, stripped.
Types Infer(const ir::Module& module, const ir::Function& function) {
  ir::CheckInlining(module);
  TensorWriter tensors(module.state);
  proto::ModelProto model;
  model.set_ir_version(proto::IR_VERSION);
  *model.mutable_graph() = WriteMainGraph(function, tensors);
  PutOpsets(*model.mutable_opset_import(), function.opsets);
  for (const ir::Function& local : std::span(module.functions).subspan(1)) {
    *model.add_functions() = WriteLocalFunction(local, tensors);
  }

  Types types(function.values.size());
  Collect(InferApart(tensors.Sketch(model, wire::Message::kModel)), types);
  for (const ir::Graph& graph : function.graphs) {
    for (const ir::Weight& weight : graph.weights) {
      const ir::Tensor& tensor = module.state.tensors[module.state.entries[weight.entry].tensor];
      ir::Type& type = types[Index(weight.value)];
      type = type == ir::Type() ? ir::TensorType(tensor.dtype, tensor.sizes) : type;
    }
  }
  return types;
}

// A graph that ONNX finds unsound is still kept, with only the types that need no inference.
Types InferOrKeep(const ir::Module& module) {
  const ir::Function function = Stripped(module);
  try {
    return Infer(module, function);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kDevice) {
      throw;
    }
  }
  Types types;
  std::ranges::transform(function.values, std::back_inserter(types), &ir::Value::type);
  return types;
}

// ONNX requires a type and a rank of each output, so what was declared fills in for those. The name
// of a size misleads nobody, and stays too.
ir::Type Merged(ir::Type inferred, const ir::Type& declared) {
  if (inferred.kind == ir::TypeKind::kUnknown) {
    return declared;
  }
  if (!inferred.shape && declared.shape && inferred.kind == declared.kind) {
    inferred.shape.emplace(declared.shape->size());
  }
  if (inferred.shape && declared.shape && inferred.shape->size() == declared.shape->size()) {
    for (size_t axis = 0; axis < inferred.shape->size(); ++axis) {
      const ir::Dim& old = (*declared.shape)[axis];
      ir::Dim& size = (*inferred.shape)[axis];
      size = size == ir::Dim() && std::holds_alternative<std::string>(old) ? old : size;
    }
  }
  return inferred;
}

}  // namespace

void Annotate(ir::Module& module) {
  ir::Function& function = module.functions[0];
  Types types = InferOrKeep(module);
  for (ir::Graph& graph : function.graphs) {
    for (ir::Result& result : graph.results) {
      result.type = Merged(types[Index(result.value)], result.type);
    }
  }
  size_t position = 0;
  for (ir::Value& value : function.values) {
    value.type = std::move(types[position++]);
  }
}

}  // namespace gconv::onnx
