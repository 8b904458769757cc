#include "converters/readable/file/fingerprint.h"

#include <bit>
#include <unordered_map>

#include "base/format.h"
#include "base/hash.h"
#include "base/overloaded.h"

namespace gconv::readable {
namespace {

// Larger tensors than this hold no sizes or axes.
constexpr size_t kLargestShapeTensor = 1024;

// Serialises a function. Every part has a length or a fixed size, so that no two give one text.
class CanonicalWriter {
 public:
  explicit CanonicalWriter(const ir::State& state) : state_(state) {}

  const std::string& text() const { return text_; }

  void AddFunction(const ir::Function& function) {
    function_ = &function;
    numbers_.clear();
    AddOp(function.name);
    AddEach(function.opsets, [&](const ir::Opset& opset) {
      AddText(opset.domain);
      AddNumber(opset.version);
    });
    AddAttributes(function.attributes);
    AddGraph(ir::kBody);
    if (function.signature) {
      AddEach(function.signature->parameters, [&](const ir::Parameter& parameter) {
        AddDatum(parameter.tree);
        AddNumber(parameter.keyword_only);
      });
      AddDatum(function.signature->result);
    }
  }

 private:
  template <typename Number>
  void AddNumber(Number number) {
    const auto wide = static_cast<int64_t>(number);
    text_ += AsText(std::as_bytes(std::span(&wide, 1)));
  }

  void AddReal(double number) { AddNumber(std::bit_cast<int64_t>(number)); }

  void AddText(std::string_view text) {
    AddNumber(text.size());
    text_ += text;
  }

  template <typename Items, typename Add>
  void AddEach(const Items& items, const Add& add) {
    AddNumber(items.size());
    for (const auto& item : items) {
      add(item);
    }
  }

  void AddOp(const ir::OpName& op) {
    AddText(op.domain);
    AddText(op.name);
    AddText(op.overload);
  }

  void AddDevice(const ir::Device& device) {
    AddText(device.kind);
    AddNumber(device.index.value_or(-1));
  }

  void AddType(const ir::Type& type) {
    AddNumber(type.kind);
    AddNumber(type.dtype);
    AddNumber(type.shape.has_value());
    AddEach(type.shape.value_or(std::vector<ir::Dim>()), [&](const ir::Dim& size) {
      std::visit([&](const auto& part) { AddDatum(part); }, size);
    });
    AddDevice(type.device.value_or(ir::Device()));
    AddEach(type.element, [&](const ir::Type& element) { AddType(element); });
    AddText(type.name);
  }

  void AddTensor(ir::TensorId id) {
    const ir::Tensor& tensor = state_.tensors[id];
    AddType(ir::TensorType(tensor.dtype, tensor.sizes));
    if (tensor.dtype == DType::kInt64 && !tensor.sparse &&
        ElementCount(tensor.sizes) * sizeof(int64_t) <= kLargestShapeTensor) {
      AddText(AsText(ToArray(state_, id).data.bytes()));
    }
  }

  void AddDatum(const ir::Datum& datum) {
    const auto add = [&](const ir::Datum& item) { AddDatum(item); };
    AddNumber(datum.index());
    std::visit(
        Overloaded{[](ir::None) {}, [&](bool flag) { AddNumber(flag); },
                   [&](int64_t number) { AddNumber(number); },
                   [&](DType dtype) { AddNumber(dtype); }, [&](double number) { AddReal(number); },
                   [&](std::complex<double> number) {
                     AddReal(number.real());
                     AddReal(number.imag());
                   },
                   [&](const std::string& text) { AddText(text); },
                   [&](const ir::Blob& blob) { AddText(blob.bytes); },
                   [&](const ir::Symbol& symbol) { AddText(symbol.name); },
                   [&](const ir::AttributeRef& use) { AddText(use.name); },
                   [&](const ir::Device& device) { AddDevice(device); },
                   [&](const ir::Type& type) { AddType(type); },
                   [&](ir::TensorId id) { AddTensor(id); }, [&](ir::ValueId id) { Use(id); },
                   [&](ir::GraphId id) { AddGraph(id); },
                   [&](const ir::Collection& collection) {
                     AddNumber(collection.kind);
                     AddText(collection.type_name);
                     AddEach(collection.keys, add);
                     AddEach(collection.items, add);
                   }},
        datum.variant());
  }

  void AddAttributes(const std::vector<ir::Attribute>& attributes) {
    AddEach(attributes, [&](const ir::Attribute& attribute) {
      AddText(attribute.name);
      AddDatum(attribute.value);
    });
  }

  void Use(ir::ValueId id) { AddNumber(numbers_.emplace(id, numbers_.size()).first->second); }

  void Define(ir::ValueId id) {
    Use(id);
    AddType(function_->values[id].type);
  }

  void AddGraph(ir::GraphId id) {
    const ir::Graph& graph = function_->graphs[id];
    AddEach(graph.inputs, [&](ir::ValueId input) { Define(input); });
    AddEach(graph.weights, [&](const ir::Weight& weight) {
      Define(weight.value);
      AddText(state_.entries[weight.entry].name);
      AddTensor(state_.entries[weight.entry].tensor);
    });
    AddEach(graph.nodes, [&](const ir::Node& node) {
      AddOp(node.op);
      AddEach(node.inputs, [&](const ir::Datum& input) { AddDatum(input); });
      AddAttributes(node.attributes);
      AddEach(node.outputs,
              [&](std::optional<ir::ValueId> output) { output ? Define(*output) : AddNumber(-1); });
    });
    AddEach(graph.results, [&](const ir::Result& result) {
      Use(result.value);
      // Only ONNX declares a result's type apart from its value's.
      AddType(function_->signature ? ir::Type() : result.type);
    });
  }

  const ir::State& state_;
  const ir::Function* function_ = nullptr;
  std::unordered_map<ir::ValueId, size_t> numbers_;  // In the order of their definitions.
  std::string text_;
};

}  // namespace

std::string Fingerprint(const ir::Module& module) {
  CanonicalWriter writer(module.state);
  for (const ir::Function& function : module.functions) {
    writer.AddFunction(function);
  }
  return Format("{:016x}", Hash(AsBytes(writer.text())));
}

}  // namespace gconv::readable
