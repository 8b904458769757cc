#include "converters/onnx/function_reader.h"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/ranges.h"
#include "base/text.h"
#include "converters/onnx/attributes.h"
#include "converters/onnx/declarations.h"
#include "converters/onnx/node_order.h"
#include "converters/onnx/opsets.h"

namespace gconv::onnx {
namespace {

// If every node of the default domain spells it as "", clears those fields and returns true.
bool TakeSpelledDomains(Repeated<proto::NodeProto>& nodes) {
  const auto spelled = [](const proto::NodeProto& node) { return node.has_domain(); };
  if (!std::all_of(nodes.begin(), nodes.end(), spelled)) {
    return false;
  }
  bool any = false;
  for (proto::NodeProto& node : nodes) {
    if (node.domain().empty()) {
      node.clear_domain();
      any = true;
    }
  }
  return any;
}

class FunctionReader {
 public:
  FunctionReader(ir::Function& function, TensorReader& tensors)
      : function_(function), tensors_(tensors) {}

  ir::GraphId ReadGraph(proto::GraphProto& message) {
    const ir::GraphId id = function_.graphs.Add({});
    scopes_.emplace_back();
    ir::Graph graph{.name = TakeName(message)};
    for (proto::ValueInfoProto& input : *message.mutable_input()) {
      graph.inputs.push_back(Define(ReadDeclaration(std::move(input))));
    }
    for (proto::TensorProto& tensor : *message.mutable_initializer()) {
      const ir::ValueId value = DefineWeight(tensor.name());
      graph.weights.push_back({value, tensors_.ReadWeight(tensor)});
    }
    for (proto::SparseTensorProto& tensor : *message.mutable_sparse_initializer()) {
      const ir::ValueId value = DefineWeight(tensor.values().name());
      graph.weights.push_back({value, tensors_.ReadWeight(tensor)});
    }
    graph.nodes = TakeNodes(*message.mutable_node());
    for (proto::ValueInfoProto& output : *message.mutable_output()) {
      ir::Value declared = ReadDeclaration(std::move(output));
      graph.results.push_back(
          {Use(declared.name), std::move(declared.type), std::move(declared.notes)});
    }
    message.clear_initializer();
    message.clear_sparse_initializer();
    Finish(id, std::move(graph), message);
    function_.graphs[id].notes = TakeNotes(message);
    return id;
  }

  void ReadLocal(proto::FunctionProto& message) {
    function_.graphs.Add({});
    function_.opsets = TakeOpsets(*message.mutable_opset_import());
    for (const std::string& name : message.attribute()) {
      function_.attributes.push_back({.name = name});
    }
    TakeAttributes(*message.mutable_attribute_proto(), function_.attributes);
    message.clear_attribute();

    scopes_.emplace_back();
    ir::Graph graph;
    for (const std::string& name : message.input()) {
      graph.inputs.push_back(Define({.name = name}));
    }
    graph.nodes = TakeNodes(*message.mutable_node());
    for (const std::string& name : message.output()) {
      graph.results.push_back({.value = Use(name)});
    }
    Finish(ir::kBody, std::move(graph), message);
    function_.notes = TakeNotes(message);
  }

 private:
  // Makes a value visible to what follows. The verifier finds names that are defined twice.
  ir::ValueId Bind(ir::ValueId id) {
    scopes_.back().emplace(function_.values[id].name, id);
    return id;
  }

  ir::ValueId Define(ir::Value value) { return Bind(function_.values.Add(std::move(value))); }

  // A weight that is named like an input is that input's default.
  ir::ValueId DefineWeight(const std::string& name) {
    const auto input = scopes_.back().find(name);
    return input == scopes_.back().end() ? Define({.name = name}) : input->second;
  }

  ir::ValueId Use(const std::string& name) const {
    for (size_t depth = scopes_.size(); depth-- > 0;) {
      if (const auto found = scopes_[depth].find(name); found != scopes_[depth].end()) {
        return found->second;
      }
    }
    Fail(ErrorCode::kBadFile, "{} is used, but nothing defines it", Quote(name));
  }

  void TakeAttributes(Repeated<proto::AttributeProto>& messages,
                      std::vector<ir::Attribute>& attributes) {
    const auto read_region = [&](proto::GraphProto& graph) { return ReadGraph(graph); };
    for (proto::AttributeProto& message : messages) {
      attributes.push_back(ReadAttribute(message, tensors_, read_region));
    }
    messages.Clear();
  }

  ir::Node ReadNode(proto::NodeProto& message) {
    ir::Node node{.op = TakeOpName(message, message.op_type()), .name = TakeName(message)};
    for (const std::string& name : message.output()) {
      node.outputs.push_back(name.empty() ? std::nullopt
                                          : std::optional(function_.values.Add({.name = name})));
    }
    const auto read_arguments = [&] {
      for (const std::string& name : message.input()) {
        node.inputs.push_back(name.empty() ? ir::Datum() : ir::Datum(Use(name)));
      }
      TakeAttributes(*message.mutable_attribute(), node.attributes);
    };
    WithContext([&] { return Describe(function_, node); }, read_arguments);
    for (const std::optional<ir::ValueId> output : node.outputs) {
      if (output) {
        Bind(*output);
      }
    }
    message.clear_op_type();
    message.clear_input();
    message.clear_output();
    node.notes = TakeNotes(message);
    return node;
  }

  std::vector<ir::Node> TakeNodes(Repeated<proto::NodeProto>& messages) {
    const bool spelled_domains = TakeSpelledDomains(messages);
    auto nodes = MapTo<ir::Node>(SortNodes(messages),
                                 [&](int position) { return ReadNode(messages[position]); });
    messages.Clear();
    if (spelled_domains) {
      messages.Add()->set_domain("");
    }
    return nodes;
  }

  // `Message` is a graph or a function.
  template <typename Message>
  void Finish(ir::GraphId id, ir::Graph graph, Message& message) {
    scopes_.pop_back();
    function_.graphs[id] = std::move(graph);
    TakeValueInfo(*message.mutable_value_info(), function_, id);
    message.clear_input();
    message.clear_output();
  }

  ir::Function& function_;
  TensorReader& tensors_;
  std::vector<std::unordered_map<std::string, ir::ValueId>> scopes_;
};

}  // namespace

ir::Function ReadMainGraph(proto::GraphProto& message, TensorReader& tensors) {
  ir::Function function{.name = {.name = "forward"}};
  FunctionReader(function, tensors).ReadGraph(message);
  return function;
}

ir::Function ReadLocalFunction(proto::FunctionProto& message, TensorReader& tensors) {
  ir::Function function{.name = TakeOpName(message, TakeName(message)),
                        .role = ir::Role::kOperator};
  WithContext([&] { return Format("function {}", ToString(function.name)); },
              [&] { FunctionReader(function, tensors).ReadLocal(message); });
  return function;
}

}  // namespace gconv::onnx
