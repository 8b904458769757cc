#include "converters/onnx/function_writer.h"

#include <string>

#include "base/text.h"
#include "converters/onnx/attributes.h"
#include "converters/onnx/declarations.h"
#include "converters/onnx/opsets.h"

namespace gconv::onnx {
namespace {

class FunctionWriter {
 public:
  FunctionWriter(const ir::Function& function, TensorWriter& tensors)
      : function_(function), tensors_(tensors) {}

  proto::GraphProto WriteGraph(ir::GraphId id) {
    const ir::Graph& graph = function_.graphs[id];
    auto message = Restore<proto::GraphProto>(graph.notes);
    PutName(message, graph.name);
    if (!message.has_name()) {
      message.set_name(id == ir::kBody ? "main" : Format("region_{}", Index(id)));
    }
    PutNodesAndValues(message, id);
    for (const ir::ValueId input : graph.inputs) {
      *message.add_input() = WriteDeclaration(function_.values[input]);
    }
    for (const ir::Result& result : graph.results) {
      const ir::Value& value = function_.values[result.value];
      // Only a subgraph may leave its outputs' types out.
      const bool lacks_type = id == ir::kBody && result.type.kind == ir::TypeKind::kUnknown;
      *message.add_output() =
          WriteDeclaration({value.name, lacks_type ? value.type : result.type, result.notes});
    }
    message.clear_initializer();
    message.clear_sparse_initializer();
    for (const ir::Weight& weight : graph.weights) {
      WithContext([&] { return Format("weight {}", Quote(Name(weight.value))); },
                  [&] { AddWeight(message, weight); });
    }
    return message;
  }

  proto::FunctionProto WriteLocal() {
    const ir::Graph& graph = function_.body();
    if (!graph.weights.empty()) {
      Fail(ErrorCode::kUnsupported, "ONNX's functions cannot hold weights. Pass {} as an input.",
           Quote(Name(graph.weights[0].value)));
    }
    auto message = Restore<proto::FunctionProto>(function_.notes);
    PutName(message, function_.name.name);
    PutDomainAndOverload(message, function_.name);
    message.mutable_domain();  // A function must spell even the default domain.
    PutNodesAndValues(message, ir::kBody);
    PutOpsets(*message.mutable_opset_import(), function_.opsets);
    for (const ir::ValueId input : graph.inputs) {
      message.add_input(Name(input));
    }
    for (const ir::Result& result : graph.results) {
      message.add_output(Name(result.value));
    }
    message.clear_attribute();
    message.clear_attribute_proto();
    for (const ir::Attribute& attribute : function_.attributes) {
      if (attribute.value.Is<ir::None>()) {
        message.add_attribute(attribute.name);
      } else {
        *message.add_attribute_proto() = Write(attribute);
      }
    }
    return message;
  }

 private:
  const std::string& Name(ir::ValueId id) const { return function_.values[id].name; }

  void AddWeight(proto::GraphProto& message, const ir::Weight& weight) {
    const ir::TensorId tensor = tensors_.state().entries[weight.entry].tensor;
    if (tensors_.state().tensors[tensor].sparse) {
      proto::SparseTensorProto& sparse = *message.add_sparse_initializer();
      sparse = tensors_.WriteSparse(tensor);
      sparse.mutable_values()->set_name(Name(weight.value));
    } else {
      proto::TensorProto& dense = *message.add_initializer();
      dense = tensors_.WriteDense(tensor);
      dense.set_name(Name(weight.value));
    }
  }

  proto::AttributeProto Write(const ir::Attribute& attribute) {
    return WriteAttribute(attribute, tensors_, [&](ir::GraphId id) { return WriteGraph(id); });
  }

  proto::NodeProto Write(const ir::Node& node) {
    auto message = Restore<proto::NodeProto>(node.notes);
    PutName(message, node.name);
    PutDomainAndOverload(message, node.op);
    message.set_op_type(node.op.name);
    message.clear_input();
    for (const ir::Datum& input : node.inputs) {
      const auto* value = input.As<ir::ValueId>();
      if (!value && !input.Is<ir::None>()) {
        Fail(ErrorCode::kUnsupported, "input {} is a literal, but ONNX takes only values",
             message.input_size());
      }
      message.add_input(value ? Name(*value) : "");
    }
    message.clear_output();
    for (const std::optional<ir::ValueId> output : node.outputs) {
      message.add_output(output ? Name(*output) : "");
    }
    message.clear_attribute();
    for (const ir::Attribute& attribute : node.attributes) {
      *message.add_attribute() = Write(attribute);
    }
    return message;
  }

  // `Message` is a graph or a function. Its inputs and outputs are left empty.
  template <typename Message>
  void PutNodesAndValues(Message& message, ir::GraphId id) {
    const bool spelled_domains = !message.node().empty();
    message.clear_node();
    for (const ir::Node& node : function_.graphs[id].nodes) {
      proto::NodeProto& written = *message.add_node();
      written = WithContext([&] { return Describe(function_, node); }, [&] { return Write(node); });
      if (spelled_domains && !written.has_domain()) {
        written.set_domain("");
      }
    }
    PutValueInfo(*message.mutable_value_info(), function_, id);
    message.clear_input();
    message.clear_output();
  }

  const ir::Function& function_;
  TensorWriter& tensors_;
};

void RequireImports(const ir::Function& function) {
  if (const std::optional<ir::OpName> op = FindUnimported(function)) {
    Fail(ErrorCode::kUnsupported, "ONNX needs an opset for the domain of {}, and none is recorded",
         ToString(*op));
  }
}

}  // namespace

proto::GraphProto WriteMainGraph(const ir::Function& function, TensorWriter& tensors) {
  proto::GraphProto message = FunctionWriter(function, tensors).WriteGraph(ir::kBody);
  RequireImports(function);
  return message;
}

proto::FunctionProto WriteLocalFunction(const ir::Function& function, TensorWriter& tensors) {
  const auto write = [&] {
    proto::FunctionProto message = FunctionWriter(function, tensors).WriteLocal();
    RequireImports(function);
    return message;
  };
  return WithContext([&] { return Format("function {}", ToString(function.name)); }, write);
}

}  // namespace gconv::onnx
