#include <bit>
#include <memory>
#include <ranges>
#include <tuple>
#include <type_traits>

#include "archive/index.h"
#include "base/error.h"
#include "base/overloaded.h"
#include "schema/gmod_generated.h"

namespace gconv::archive {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;
using schema::DatumKind;

// More than any table takes, with its vtable and the few bytes that finish a buffer.
constexpr size_t kLargestTable = 1024;

// The IR's enums are stored by value. One that grows must grow in the schema too.
template <typename Stored>
constexpr bool EndsWith(auto last) {
  return static_cast<Stored>(last) == Stored::MAX;
}
static_assert(EndsWith<schema::TypeKind>(ir::TypeKind::kOpaque) &&
              EndsWith<schema::CollectionKind>(ir::CollectionKind::kObject) &&
              EndsWith<schema::Role>(ir::Role::kOperator) &&
              EndsWith<schema::Mode>(ir::Mode::kEval) &&
              EndsWith<schema::EntryKind>(ir::EntryKind::kAttribute));

template <typename Enum>
auto Code(Enum value) {
  return static_cast<std::underlying_type_t<Enum>>(value);
}

template <typename Item>
bool IsEmpty(const Item& item) {
  if constexpr (requires { item.empty(); }) {
    return item.empty();
  } else {
    return item == Item();
  }
}

// The fields of schema::Datum.
struct DatumFields {
  DatumKind kind = DatumKind::None;
  int64_t integer = 0;
  std::complex<double> number;
  Offset<flatbuffers::String> text;
  DType dtype = DType::kUndefined;
  uint32_t id = 0;
  Offset<schema::Device> device;
  Offset<schema::Type> type;
  Offset<schema::Collection> collection;
};

// Each Encode takes its struct apart with a structured binding, so that a field added to the IR
// stops the build instead of being left out of archives.
class Encoder {
 public:
  explicit Encoder(FlatBufferBuilder& builder) : builder_(builder) {}

  Offset<schema::Index> EncodeRoot(const ir::Module& module, const Layout& layout);

 private:
  // The fields come in braces, which fixes the order that they are built in, and so the bytes.
  // That of a function's arguments is up to the compiler.
  template <typename Stored, typename... Fields>
  Offset<Stored> Table(Offset<Stored> (*create)(FlatBufferBuilder&, Fields...),
                       const std::type_identity_t<std::tuple<Fields...>>& fields) {
    CheckRoom(kLargestTable);
    return std::apply([&](Fields... values) { return create(builder_, values...); }, fields);
  }

  void CheckRoom(size_t size) const {
    if (builder_.GetSize() + size > kLargestIndex) {
      Fail(ErrorCode::kUnsupported,
           "apart from its tensors' elements, the module takes more than the {} bytes that a .gmod "
           "file allows",
           kLargestIndex);
    }
  }

  Offset<flatbuffers::String> Encode(const std::string& text) {
    CheckRoom(text.size());
    return builder_.CreateString(text);
  }

  template <typename Items, typename EncodeItem>
  auto Vector(const Items& items, const EncodeItem& encode) {
    std::vector<decltype(encode(*items.begin()))> encoded;
    encoded.reserve(items.size());
    for (const auto& item : items) {
      encoded.push_back(encode(item));
    }
    CheckRoom(encoded.size() * sizeof(encoded[0]));
    return builder_.CreateVector(encoded);
  }

  template <typename Items>
    requires std::ranges::range<Items>
  auto Encode(const Items& items) {
    return Vector(items, [&](const auto& item) { return Encode(item); });
  }

  // A table's field, which is left out if it is empty or, for an optional, absent.
  template <typename Item>
  auto Field(const Item& item) {
    return IsEmpty(item) ? decltype(Encode(item))() : Encode(item);
  }

  template <typename Item>
  auto Field(const std::optional<Item>& item) {
    return item ? Encode(*item) : decltype(Encode(*item))();
  }

  static int64_t Encode(int64_t number) { return number; }
  static uint64_t Encode(uint64_t number) { return number; }
  static uint32_t Encode(ir::ValueId id) { return Code(id); }
  static uint32_t Encode(std::optional<ir::ValueId> id) { return id ? Code(*id) : kNoValue; }

  Offset<schema::Property> Encode(const std::pair<std::string, std::string>& property) {
    return Table(schema::CreateProperty, {Field(property.first), Field(property.second)});
  }

  Offset<schema::NamedTensor> Encode(const std::pair<std::string, ir::TensorId>& tensor) {
    return Table(schema::CreateNamedTensor, {Field(tensor.first), Code(tensor.second)});
  }

  Offset<schema::Dim> Encode(const ir::Dim& dim) {
    const auto* size = std::get_if<int64_t>(&dim);
    const auto* symbol = std::get_if<std::string>(&dim);
    return Table(schema::CreateDim, {size != nullptr ? std::optional(*size) : std::nullopt,
                                     symbol != nullptr ? Encode(*symbol) : 0});
  }

  DatumFields FieldsOf(const ir::Datum& datum) {
    using Fields = DatumFields;
    return std::visit(
        Overloaded{
            [](ir::None) { return Fields{}; },
            [](bool flag) { return Fields{.kind = DatumKind::Bool, .integer = flag ? 1 : 0}; },
            [](int64_t integer) { return Fields{.kind = DatumKind::Int, .integer = integer}; },
            [](double real) { return Fields{.kind = DatumKind::Float, .number = real}; },
            [](std::complex<double> number) {
              return Fields{.kind = DatumKind::Complex, .number = number};
            },
            [&](const std::string& text) {
              return Fields{.kind = DatumKind::String, .text = Field(text)};
            },
            [&](const ir::Blob& blob) {
              return Fields{.kind = DatumKind::Blob, .text = Field(blob.bytes)};
            },
            [&](const ir::Symbol& symbol) {
              return Fields{.kind = DatumKind::Symbol, .text = Field(symbol.name)};
            },
            [](DType dtype) { return Fields{.kind = DatumKind::DType, .dtype = dtype}; },
            [&](const ir::Device& device) {
              return Fields{.kind = DatumKind::Device, .device = Encode(device)};
            },
            [&](const ir::Type& type) {
              return Fields{.kind = DatumKind::Type, .type = Field(type)};
            },
            [](ir::TensorId id) { return Fields{.kind = DatumKind::Tensor, .id = Code(id)}; },
            [](ir::ValueId id) { return Fields{.kind = DatumKind::Value, .id = Code(id)}; },
            [](ir::GraphId id) { return Fields{.kind = DatumKind::Graph, .id = Code(id)}; },
            [&](const ir::AttributeRef& reference) {
              return Fields{.kind = DatumKind::AttributeRef, .text = Field(reference.name)};
            },
            [&](const ir::Collection& collection) {
              return Fields{.kind = DatumKind::Collection, .collection = Encode(collection)};
            },
        },
        datum.variant());
  }

  Offset<schema::Datum> Encode(const ir::Datum& datum) {
    const auto [kind, integer, number, text, dtype, id, device, type, collection] = FieldsOf(datum);
    return Table(schema::CreateDatum, {kind, integer, std::bit_cast<uint64_t>(number.real()),
                                       std::bit_cast<uint64_t>(number.imag()), text, Code(dtype),
                                       id, device, type, collection});
  }

  Offset<schema::Notes> Encode(const ir::Notes& notes) {
    const auto& [doc, metadata, onnx_residue] = notes;
    return Table(schema::CreateNotes, {Field(doc), Field(metadata), Field(onnx_residue)});
  }

  Offset<schema::Device> Encode(const ir::Device& device) {
    const auto& [kind, index] = device;
    return Table(schema::CreateDevice, {Field(kind), index});
  }

  Offset<schema::Type> Encode(const ir::Type& type) {
    const auto& [kind, dtype, shape, device, element, name] = type;
    return Table(schema::CreateType, {static_cast<schema::TypeKind>(kind), Code(dtype),
                                      Field(shape), Field(device), Field(element), Field(name)});
  }

  Offset<schema::Collection> Encode(const ir::Collection& collection) {
    const auto& [kind, type_name, keys, items] = collection;
    return Table(schema::CreateCollection, {static_cast<schema::CollectionKind>(kind),
                                            Field(type_name), Field(keys), Field(items)});
  }

  Offset<schema::OpName> Encode(const ir::OpName& op) {
    const auto& [domain, name, overload] = op;
    return Table(schema::CreateOpName, {Field(domain), Field(name), Field(overload)});
  }

  Offset<schema::Value> Encode(const ir::Value& value) {
    const auto& [name, type, notes] = value;
    return Table(schema::CreateValue, {Field(name), Field(type), Field(notes)});
  }

  Offset<schema::Attribute> Encode(const ir::Attribute& attribute) {
    const auto& [name, value, notes] = attribute;
    return Table(schema::CreateAttribute, {Field(name), Field(value), Field(notes)});
  }

  Offset<schema::Node> Encode(const ir::Node& node) {
    const auto& [op, inputs, attributes, outputs, name, module_path, source, notes] = node;
    return Table(schema::CreateNode,
                 {Encode(op), Field(inputs), Field(attributes), Field(outputs), Field(name),
                  Field(module_path), Field(source), Field(notes)});
  }

  Offset<schema::Weight> Encode(const ir::Weight& weight) {
    const auto& [value, entry] = weight;
    return Table(schema::CreateWeight, {Code(value), Code(entry)});
  }

  Offset<schema::Result> Encode(const ir::Result& result) {
    const auto& [value, type, notes] = result;
    return Table(schema::CreateResult, {Code(value), Field(type), Field(notes)});
  }

  Offset<schema::Graph> Encode(const ir::Graph& graph) {
    const auto& [name, inputs, weights, nodes, results, notes] = graph;
    return Table(schema::CreateGraph, {Field(name), Field(inputs), Field(weights), Field(nodes),
                                       Field(results), Field(notes)});
  }

  Offset<schema::Opset> Encode(const ir::Opset& opset) {
    const auto& [domain, version] = opset;
    return Table(schema::CreateOpset, {Field(domain), version});
  }

  Offset<schema::SizeSymbol> Encode(const ir::SizeSymbol& symbol) {
    const auto& [name, min, max] = symbol;
    return Table(schema::CreateSizeSymbol, {Field(name), min, max});
  }

  Offset<schema::Parameter> Encode(const ir::Parameter& parameter) {
    const auto& [name, tree, default_value, keyword_only, donated] = parameter;
    return Table(schema::CreateParameter,
                 {Field(name), Field(tree), Field(default_value), keyword_only, donated});
  }

  Offset<schema::Signature> Encode(const ir::Signature& signature) {
    const auto& [parameters, result, written, module_calls] = signature;
    return Table(schema::CreateSignature,
                 {Field(parameters), Field(result), Field(written), Field(module_calls)});
  }

  Offset<schema::Function> Encode(const ir::Function& function) {
    const auto& [name, role, mode, opsets, attributes, values, graphs, symbols, guards, signature,
                 notes] = function;
    const auto guard = [this](const std::string& condition) {
      return Table(schema::CreateGuard, {Field(condition)});
    };
    return Table(schema::CreateFunction,
                 {Encode(name), static_cast<schema::Role>(role), static_cast<schema::Mode>(mode),
                  Field(opsets), Field(attributes), Field(values), Field(graphs), Field(symbols),
                  Vector(guards, guard), Field(signature), Field(notes)});
  }

  Offset<schema::SparseParts> Encode(const ir::SparseParts& parts) {
    const auto& [values, indices] = parts;
    return Table(schema::CreateSparseParts, {Code(values), Code(indices)});
  }

  Offset<schema::Tensor> Encode(const ir::Tensor& tensor) {
    const auto& [dtype, sizes, strides, offset, storage, sparse, requires_grad, device, notes] =
        tensor;
    return Table(schema::CreateTensor, {Code(dtype), Field(sizes), Field(strides), offset,
                                        storage ? std::optional(Code(*storage)) : std::nullopt,
                                        Field(sparse), requires_grad, Field(device), Field(notes)});
  }

  Offset<schema::Entry> Encode(const ir::Entry& entry) {
    const auto& [name, tensor, kind] = entry;
    return Table(schema::CreateEntry,
                 {Field(name), Code(tensor), static_cast<schema::EntryKind>(kind)});
  }

  Offset<schema::Submodule> Encode(const ir::Submodule& submodule) {
    const auto& [path, type_name, training, attributes, extra_state] = submodule;
    return Table(schema::CreateSubmodule,
                 {Field(path), Field(type_name), training, Field(attributes), Field(extra_state)});
  }

  Offset<schema::Wrapper> Encode(const ir::Wrapper& wrapper) {
    const auto& [name, state] = wrapper;
    return Table(schema::CreateWrapper, {Field(name), Field(state)});
  }

  Offset<schema::CompileSettings> Encode(const ir::CompileSettings& settings) {
    const auto& [module_path, backend, mode, options, fullgraph, dynamic, disabled, chain] =
        settings;
    return Table(schema::CreateCompileSettings,
                 {Field(module_path), Field(backend), Field(mode), Field(options), fullgraph,
                  dynamic, disabled, Field(chain)});
  }

  Offset<schema::Example> Encode(const ir::Example& example) {
    const auto& [inputs, outputs, function] = example;
    return Table(schema::CreateExample, {Field(inputs), Field(outputs), function});
  }

  Offset<schema::Kernel> Encode(const ir::Kernel& kernel) {
    const auto& [key, architecture, code, torch, features] = kernel;
    return Table(schema::CreateKernel,
                 {Field(key), Field(architecture), Code(code), Field(torch), Field(features)});
  }

  Offset<schema::File> Encode(const ir::File& file) {
    const auto& [name, contents] = file;
    return Table(schema::CreateFile, {Field(name), Code(contents)});
  }

  Offset<schema::Module> Encode(const ir::Module& module) {
    const auto& [functions, state, compile_settings, notes, producers, examples, kernels, files] =
        module;
    const auto& [storages, tensors, entries, submodules] = state;
    return Table(schema::CreateModule,
                 {Field(functions), Field(tensors), Field(entries), Field(submodules),
                  Field(compile_settings), Field(notes), Field(producers), Field(examples),
                  Field(kernels), Field(files)});
  }

  Offset<schema::Storage> Encode(const Placement& placement) {
    const auto& [offset, size, hashes, ends, same_as, base] = placement;
    return Table(schema::CreateStorage, {offset, size, Field(hashes), Field(ends), same_as, base});
  }

  Offset<schema::Base> Encode(const BaseReference& base) {
    const auto& [file_name, content_id, index_hash] = base;
    return Table(schema::CreateBase, {Field(file_name), Field(content_id), index_hash});
  }

  Offset<schema::History> Encode(const History& history) {
    const auto& [previous, first_index_hash] = history;
    return Table(schema::CreateHistory, {Field(previous), first_index_hash});
  }

  FlatBufferBuilder& builder_;
};

Offset<schema::Index> Encoder::EncodeRoot(const ir::Module& module, const Layout& layout) {
  const auto& [features, placements, base, history] = layout;
  return Table(schema::CreateIndex,
               {Field(features), Field(placements), Encode(module), Field(base), Field(history)});
}

}  // namespace

Storage EncodeIndex(const ir::Module& module, const Layout& layout) {
  const auto builder = std::make_shared<FlatBufferBuilder>();
  schema::FinishIndexBuffer(*builder, Encoder(*builder).EncodeRoot(module, layout));
  return Storage(std::as_bytes(std::span(builder->GetBufferPointer(), builder->GetSize())),
                 builder);
}

}  // namespace gconv::archive
