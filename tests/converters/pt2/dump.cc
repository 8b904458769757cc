// Prints the module that a .pt2 file reads as, as a Python literal for the tests to examine.
// Usage: dump_pt2 FILE

#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/overloaded.h"
#include "base/text.h"
#include "converters/pt2/pt2.h"
#include "files/input_file.h"

namespace gconv {
namespace {

using ir::Datum;

template <typename Range, typename Print>
std::string List(const Range& range, const Print& print) {
  std::vector<std::string> parts;
  parts.reserve(range.size());
  for (const auto& item : range) {
    parts.push_back(print(item));
  }
  return Format("[{}]", Join(parts, ", "));
}

std::string Number(std::optional<int64_t> number) {
  return number ? std::to_string(*number) : "None";
}

std::string Truth(bool truth) {
  return truth ? "True" : "False";
}

class Printer {
 public:
  explicit Printer(const ir::Module& module) : state_(module.state), function_(*module.main()) {}

  std::string Module() const {
    const ir::Signature& signature = *function_.signature;
    const auto parameter = [&](const ir::Parameter& item) {
      return Format("({}, {}, {})", Quote(item.name), Data(item.tree), Truth(item.keyword_only));
    };
    const auto symbol = [](const ir::SizeSymbol& item) {
      return Format("({}, {}, {})", Quote(item.name), Number(item.min), Number(item.max));
    };
    const auto value = [](const ir::Value& item) {
      return Format("({}, {}, {})", Quote(item.name), Quote(ir::ToString(item.type)),
                    Quote(item.type.name));
    };
    return Format(
        "{{'body': {}, 'values': {}, 'entries': {}, 'parameters': {}, 'result': {}, "
        "'written': {}, 'symbols': {}, 'guards': {}}}",
        Graph(ir::kBody), List(function_.values, value),
        List(state_.entries, [&](const ir::Entry& entry) { return Entry(entry); }),
        List(signature.parameters, parameter), Data(signature.result), Items(signature.written),
        List(function_.symbols, symbol), List(function_.guards, Quote));
  }

 private:
  template <typename Range>
  std::string Items(const Range& range) const {
    return List(range, [&](const Datum& item) { return Data(item); });
  }

  std::string Collection(const ir::Collection& collection) const {
    if (collection.kind == ir::CollectionKind::kList) {
      return Items(collection.items);
    }
    const std::vector<std::string> kinds = {"list", "tuple", "set", "dict", "namedtuple", "object"};
    return Format("('{}', {}, {}, {})", kinds[static_cast<size_t>(collection.kind)],
                  Quote(collection.type_name), Items(collection.keys), Items(collection.items));
  }

  // A value is "%name". Whatever else has no literal is text between angle brackets.
  std::string Data(const Datum& datum) const {
    return std::visit(
        Overloaded{[](bool truth) { return Truth(truth); },
                   [](int64_t number) { return Number(number); },
                   [](double number) { return Format("'<float {}>'", number); },
                   [](std::complex<double> z) { return Format("{}+{}j", z.real(), z.imag()); },
                   [](const std::string& text) { return Quote(text); },
                   [](const ir::Symbol& symbol) { return Format("'<{}>'", symbol.name); },
                   [](DType dtype) { return Format("'<{}>'", DTypeName(dtype)); },
                   [](const ir::Device& device) { return Format("'<{}>'", device.kind); },
                   [&](ir::ValueId id) { return Quote("%" + function_.values[id].name); },
                   [&](ir::GraphId id) { return Graph(id); },
                   [&](const ir::Collection& collection) { return Collection(collection); },
                   [](const auto&) { return std::string("None"); }},
        datum.variant());
  }

  std::string Node(const ir::Node& node) const {
    const auto attribute = [&](const ir::Attribute& item) {
      return Format("({}, {})", Quote(item.name), Data(item.value));
    };
    const auto output = [&](std::optional<ir::ValueId> id) { return id ? Data(*id) : "None"; };
    return Format(
        "{{'op': {}, 'inputs': {}, 'attributes': {}, 'outputs': {}, 'module': {}, 'source': {}}}",
        Quote(ir::ToString(node.op)), Items(node.inputs), List(node.attributes, attribute),
        List(node.outputs, output), Quote(node.module_path), Quote(node.source));
  }

  std::string Graph(ir::GraphId id) const {
    const ir::Graph& graph = function_.graphs[id];
    const auto weight = [&](const ir::Weight& item) {
      return Format("({}, {})", Data(item.value), Quote(state_.entries[item.entry].name));
    };
    return Format("{{'inputs': {}, 'weights': {}, 'nodes': {}, 'results': {}}}",
                  Items(graph.inputs), List(graph.weights, weight),
                  List(graph.nodes, [&](const ir::Node& node) { return Node(node); }),
                  List(graph.results, [&](const ir::Result& item) { return Data(item.value); }));
  }

  std::string Entry(const ir::Entry& entry) const {
    const std::vector<std::string> kinds = {"parameter", "buffer", "non-persistent", "attribute"};
    const ir::Tensor& tensor = state_.tensors[entry.tensor];
    const Array array = ir::ToArray(state_, entry.tensor);
    return Format(
        "{{'name': {}, 'kind': '{}', 'tensor': {}, 'storage': {}, 'dtype': '{}', 'sizes': {}, "
        "'strides': {}, 'offset': {}, 'requires_grad': {}, 'bytes': {}}}",
        Quote(entry.name), kinds[static_cast<size_t>(entry.kind)], ir::Index(entry.tensor),
        ir::Index(*tensor.storage), DTypeName(tensor.dtype), Items(tensor.sizes),
        Items(tensor.strides), tensor.offset, Truth(tensor.requires_grad),
        List(array.data.bytes(), [](std::byte byte) { return Number(static_cast<int>(byte)); }));
  }

  const ir::State& state_;
  const ir::Function& function_;
};

}  // namespace
}  // namespace gconv

int main(int argc, char** argv) {
  try {
    const char* path = argc == 2 ? argv[1] : "";
    std::puts(gconv::Printer(gconv::pt2::Read(gconv::OpenFile(path), path)).Module().c_str());
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
