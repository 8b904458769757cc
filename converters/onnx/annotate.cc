#include <algorithm>
#include <charconv>
#include <stdexcept>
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

// ONNX may infer an operator's types by its definition, and then overlooks the defaults.
void SpellDefaults(proto::NodeProto& node, const proto::OpSchema& schema) {
  for (const auto& [name, attribute] : schema.attributes()) {
    if (schema.HasFunction() && attribute.default_value.has_type() &&
        std::ranges::count(node.attribute(), name, &proto::AttributeProto::name) == 0) {
      *node.add_attribute() = attribute.default_value;
    }
  }
}

// Throws if a node has inputs, outputs or attributes that its operator does not.
void PrepareNodes(proto::GraphProto& graph, const Repeated<proto::OperatorSetIdProto>& imports) {
  for (proto::NodeProto& node : *graph.mutable_node()) {
    for (const proto::OperatorSetIdProto& import : imports) {
      const proto::OpSchema* schema = proto::OpSchemaRegistry::Schema(
          node.op_type(), static_cast<int>(import.version()), import.domain());
      if (schema != nullptr && import.domain() == node.domain()) {
        schema->Verify(node);
        SpellDefaults(node, *schema);
      }
    }
    for (proto::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) {
        PrepareNodes(*attribute.mutable_g(), imports);
      }
    }
  }
}

// The model's graph with its types. If ONNX finds it unsound, its doc string says why.
std::string InferOrExplain(const std::string& model_bytes, bool follows_elements) {
  auto model = Parse<proto::ModelProto>(AsBytes(model_bytes), "it");
  try {
    PrepareNodes(*model.mutable_graph(), model.opset_import());
    proto::shape_inference::InferShapes(model, proto::OpSchemaRegistry::Instance(),
                                        proto::ShapeInferenceOptions(true, 1, follows_elements));
  } catch (const std::runtime_error& error) {
    model.mutable_graph()->set_doc_string(error.what());
  }
  return Serialize(model.graph());
}

// ONNX's inference takes attributes and sizes on trust: some make it divide by zero, read out of
// bounds or fill all memory. So it has a process of its own.
proto::GraphProto InferApart(const std::string& model_bytes) {
  proto::OpSchemaRegistry::Schema("Identity");  // Building the registry takes a lock.
  const uint64_t memory = kLeastMemory + kMemoryPerByte * model_bytes.size();
  proto::GraphProto graph;
  // Following the elements of shapes gives more sizes, but it takes any vector for a shape, and a
  // long one fills the memory.
  for (const bool follows_elements : {true, false}) {
    const std::optional<std::string> answer =
        RunInChild([&] { return InferOrExplain(model_bytes, follows_elements); }, memory);
    if (answer) {
      graph = Parse<proto::GraphProto>(AsBytes(*answer), "it");
    } else {
      graph.set_doc_string(Format("it crashed, or needed more than {} MiB", memory >> 20));
    }
    if (!graph.has_doc_string()) {
      break;
    }
  }
  return graph;
}

struct Inferred {
  Types types;
  std::string failure;  // If it is not empty, some types are missing.
};

// `function` is the module's main one, stripped.
Inferred Infer(const ir::Module& module, const ir::Function& function) {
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
  const proto::GraphProto typed = InferApart(tensors.Sketch(model, wire::Message::kModel));
  Collect(typed, types);
  for (const ir::Graph& graph : function.graphs) {
    for (const ir::Weight& weight : graph.weights) {
      const ir::Tensor& tensor = module.state.tensors[module.state.entries[weight.entry].tensor];
      ir::Type& type = types[Index(weight.value)];
      type = type == ir::Type() ? ir::TensorType(tensor.dtype, tensor.sizes) : type;
    }
  }
  return {std::move(types), typed.doc_string().substr(0, typed.doc_string().find('\n'))};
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
  auto [types, failure] =
      WithContext("inferring its types", [&] { return Infer(module, Stripped(module)); });
  for (ir::Graph& graph : function.graphs) {
    for (ir::Result& result : graph.results) {
      result.type = Merged(types[Index(result.value)], result.type);
    }
  }
  size_t position = 0;
  for (ir::Value& value : function.values) {
    value.type = std::move(types[position++]);
  }
  if (!failure.empty()) {
    Fail(ErrorCode::kBadFile, "inferring its types: ONNX rejects the edited graph: {}",
         Escape(failure));
  }
}

}  // namespace gconv::onnx
