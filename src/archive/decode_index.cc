#include <algorithm>
#include <bit>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "archive/index.h"
#include "base/error.h"
#include "base/ranges.h"
#include "base/text.h"
#include "ir/verify.h"
#include "schema/gmod_generated.h"

namespace gconv::archive {
namespace {

using schema::DatumKind;

// The deepest index has plain data, at two tables a level, with a type at the bottom, at one. The
// tables around and within those are fewer than 16. This also bounds the decoder's recursion.
constexpr uint32_t kDeepestTable = 3 * (ir::kMaxNesting + 1) + 16;

// A table that is not shared takes an offset to itself and one to its vtable.
constexpr size_t kSmallestTable = sizeof(flatbuffers::uoffset_t) + sizeof(flatbuffers::soffset_t);

const schema::Index& CheckStructure(Bytes index) {
  if (index.size() > kLargestIndex) {
    Fail(ErrorCode::kBadFile, "the index has {} bytes, and may have {}", index.size(),
         kLargestIndex);
  }
  flatbuffers::Verifier verifier(
      reinterpret_cast<const uint8_t*>(index.data()), index.size(),
      {.max_depth = kDeepestTable,
       .max_tables = static_cast<uint32_t>(index.size() / kSmallestTable)});
  if (!schema::VerifyIndexBuffer(verifier)) {
    Fail(ErrorCode::kBadFile,
         "the index is malformed: it breaks the schema, nests too deeply or shares its tables");
  }
  return *schema::GetIndex(index.data());
}

void CheckFeatures(const std::vector<std::string>& features) {
  std::vector<std::string> unknown;
  for (const std::string& feature : features) {
    if (std::ranges::count(kKnownFeatures, feature) == 0) {
      unknown.push_back(Quote(feature));
    }
  }
  if (!unknown.empty()) {
    Fail(ErrorCode::kUnsupported,
         "the file needs features that this gconv lacks: {}. Upgrade gconv.", Join(unknown, ", "));
  }
}

template <typename Id, typename Item>
ir::Table<Id, Item> ToTable(std::vector<Item> items) {
  ir::Table<Id, Item> table;
  for (Item& item : items) {
    table.Add(std::move(item));
  }
  return table;
}

// Copies a verified FlatBuffer into the IR. Enums and ids are cast as they are, for ir::Verify to
// judge.
class Decoder {
 public:
  explicit Decoder(size_t index_size) : budget_(index_size) {}

  DecodedIndex DecodeRoot(const schema::Index& stored);
  std::optional<BaseReference> DecodeBase(const schema::Index& stored);

 private:
  // FlatBuffers lets many fields point to one string or vector, so a small index could stand for a
  // huge module. No writer shares them, so together they are no larger than the index.
  void Spend(size_t size) {
    if (size > budget_) {
      Fail(ErrorCode::kBadFile, "the index is malformed: it shares its strings or vectors");
    }
    budget_ -= size;
  }

  // A vtable ends with the last field that is present, so a newer field makes it longer than any
  // of this schema's.
  template <typename Stored>
  void NoteNewerFields(const Stored& stored) {
    if constexpr (requires { Stored::MiniReflectTypeTable(); }) {
      const uint8_t* vtable = reinterpret_cast<const flatbuffers::Table&>(stored).GetVTable();
      const size_t known = Stored::MiniReflectTypeTable()->num_elems;
      if (flatbuffers::ReadScalar<flatbuffers::voffset_t>(vtable) >
          flatbuffers::FieldIndexToOffset(known)) {
        NoteExtended(Stored::GetFullyQualifiedName());
      }
    }
  }

  void NoteExtended(std::string_view table) {
    extended_.emplace(table.substr(table.rfind('.') + 1));
  }

  template <typename Stored>
  auto Visit(const Stored& stored) {
    NoteNewerFields(stored);
    return Decode(stored);
  }

  std::string Decode(const flatbuffers::String& stored) {
    Spend(stored.size());
    return stored.str();
  }

  template <typename Stored>
  auto Decode(const flatbuffers::Vector<flatbuffers::Offset<Stored>>& stored) {
    Spend(stored.size() * sizeof(flatbuffers::uoffset_t));
    std::vector<decltype(Decode(*stored[0]))> items;
    items.reserve(stored.size());
    for (const Stored* item : stored) {
      items.push_back(Visit(*item));
    }
    return items;
  }

  // The verifier does not check that a vector's elements are aligned, so they are copied as bytes.
  template <typename Item, typename Stored>
  std::vector<Item> Scalars(const flatbuffers::Vector<Stored>* stored) {
    static_assert(sizeof(Item) == sizeof(Stored));
    if (stored == nullptr || stored->empty()) {
      return {};
    }
    Spend(stored->size() * sizeof(Item));
    std::vector<Item> items(stored->size());
    std::memcpy(items.data(), stored->Data(), items.size() * sizeof(Item));
    return items;
  }

  // A field whose absence means that it is empty.
  template <typename Stored>
  auto Field(const Stored* stored) {
    return stored != nullptr ? Visit(*stored) : decltype(Decode(*stored))();
  }

  template <typename Stored>
  auto Optional(const Stored* stored) {
    return stored != nullptr ? std::optional(Visit(*stored)) : std::nullopt;
  }

  std::pair<std::string, std::string> Decode(const schema::Property& stored) {
    return {Field(stored.key()), Field(stored.value())};
  }

  std::pair<std::string, ir::TensorId> Decode(const schema::NamedTensor& stored) {
    return {Field(stored.name()), static_cast<ir::TensorId>(stored.tensor())};
  }

  std::string Decode(const schema::Guard& stored) { return Field(stored.condition()); }

  ir::Notes Decode(const schema::Notes& stored) {
    return {Field(stored.doc()), Field(stored.metadata()), Field(stored.onnx_residue())};
  }

  ir::Device Decode(const schema::Device& stored) { return {Field(stored.kind()), stored.index()}; }

  ir::Dim Decode(const schema::Dim& stored) {
    if (stored.symbol() == nullptr) {
      return stored.size() ? ir::Dim(*stored.size()) : ir::Dim();
    }
    if (stored.size()) {
      Fail(ErrorCode::kBadFile, "a dimension is both fixed and symbolic");
    }
    return Decode(*stored.symbol());
  }

  ir::Type Decode(const schema::Type& stored) {
    return {static_cast<ir::TypeKind>(stored.kind()),
            static_cast<DType>(stored.dtype()),
            Optional(stored.shape()),
            Optional(stored.device()),
            Field(stored.element()),
            Field(stored.name())};
  }

  ir::Datum Decode(const schema::Datum& stored) {
    switch (stored.kind()) {
      case DatumKind::None:
        return ir::None();
      case DatumKind::Bool:
        return stored.integer() != 0;
      case DatumKind::Int:
        return stored.integer();
      case DatumKind::Float:
        return std::bit_cast<double>(stored.real_bits());
      case DatumKind::Complex:
        return std::complex(std::bit_cast<double>(stored.real_bits()),
                            std::bit_cast<double>(stored.imaginary_bits()));
      case DatumKind::String:
        return Field(stored.text());
      case DatumKind::Blob:
        return ir::Blob{Field(stored.text())};
      case DatumKind::Symbol:
        return ir::Symbol{Field(stored.text())};
      case DatumKind::DType:
        return static_cast<DType>(stored.dtype());
      case DatumKind::Device:
        return Field(stored.device());
      case DatumKind::Type:
        return Field(stored.type());
      case DatumKind::Tensor:
        return static_cast<ir::TensorId>(stored.id());
      case DatumKind::Value:
        return static_cast<ir::ValueId>(stored.id());
      case DatumKind::Graph:
        return static_cast<ir::GraphId>(stored.id());
      case DatumKind::AttributeRef:
        return ir::AttributeRef{Field(stored.text())};
      case DatumKind::Collection:
        return Field(stored.collection());
    }
    Fail(ErrorCode::kBadFile, "data of kind {} is not known", static_cast<int>(stored.kind()));
  }

  ir::Collection Decode(const schema::Collection& stored) {
    return {static_cast<ir::CollectionKind>(stored.kind()), Field(stored.type_name()),
            Field(stored.keys()), Field(stored.items())};
  }

  ir::OpName Decode(const schema::OpName& stored) {
    return {Field(stored.domain()), Field(stored.name()), Field(stored.overload())};
  }

  ir::Value Decode(const schema::Value& stored) {
    return {Field(stored.name()), Field(stored.type()), Field(stored.notes())};
  }

  ir::Attribute Decode(const schema::Attribute& stored) {
    return {Field(stored.name()), Field(stored.value()), Field(stored.notes())};
  }

  ir::Node Decode(const schema::Node& stored) {
    auto outputs =
        MapTo<std::optional<ir::ValueId>>(Scalars<uint32_t>(stored.outputs()), [&](uint32_t id) {
          return id == kNoValue ? std::nullopt : std::optional(ir::ValueId{id});
        });
    return {Field(stored.op()),     Field(stored.inputs()), Field(stored.attributes()),
            std::move(outputs),     Field(stored.name()),   Field(stored.module_path()),
            Field(stored.source()), Field(stored.notes())};
  }

  static ir::Weight Decode(const schema::Weight& stored) {
    return {static_cast<ir::ValueId>(stored.value()), static_cast<ir::EntryId>(stored.entry())};
  }

  ir::Result Decode(const schema::Result& stored) {
    return {static_cast<ir::ValueId>(stored.value()), Field(stored.type()), Field(stored.notes())};
  }

  ir::Graph Decode(const schema::Graph& stored) {
    return {Field(stored.name()),    Scalars<ir::ValueId>(stored.inputs()),
            Field(stored.weights()), Field(stored.nodes()),
            Field(stored.results()), Field(stored.notes())};
  }

  ir::Opset Decode(const schema::Opset& stored) {
    return {Field(stored.domain()), stored.version()};
  }

  ir::SizeSymbol Decode(const schema::SizeSymbol& stored) {
    return {Field(stored.name()), stored.min(), stored.max()};
  }

  ir::Parameter Decode(const schema::Parameter& stored) {
    return {Field(stored.name()), Field(stored.tree()), Optional(stored.default_value()),
            stored.keyword_only(), stored.donated()};
  }

  ir::Signature Decode(const schema::Signature& stored) {
    return {Field(stored.parameters()), Field(stored.result()),
            Scalars<ir::ValueId>(stored.written()), Optional(stored.module_calls())};
  }

  ir::Function Decode(const schema::Function& stored) {
    return {Field(stored.name()),
            static_cast<ir::Role>(stored.role()),
            static_cast<ir::Mode>(stored.mode()),
            Field(stored.opsets()),
            Field(stored.attributes()),
            ToTable<ir::ValueId>(Field(stored.values())),
            ToTable<ir::GraphId>(Field(stored.graphs())),
            Field(stored.symbols()),
            Field(stored.guards()),
            Optional(stored.signature()),
            Field(stored.notes())};
  }

  static ir::SparseParts Decode(const schema::SparseParts& stored) {
    return {static_cast<ir::TensorId>(stored.values()),
            static_cast<ir::TensorId>(stored.indices())};
  }

  ir::Tensor Decode(const schema::Tensor& stored) {
    return {static_cast<DType>(stored.dtype()),
            Scalars<int64_t>(stored.sizes()),
            Scalars<int64_t>(stored.strides()),
            stored.offset(),
            stored.storage() ? std::optional(ir::StorageId{*stored.storage()}) : std::nullopt,
            Optional(stored.sparse()),
            stored.requires_grad(),
            Optional(stored.device()),
            Field(stored.notes())};
  }

  ir::Entry Decode(const schema::Entry& stored) {
    return {Field(stored.name()), static_cast<ir::TensorId>(stored.tensor()),
            static_cast<ir::EntryKind>(stored.kind())};
  }

  ir::Submodule Decode(const schema::Submodule& stored) {
    return {Field(stored.path()), Field(stored.type_name()), stored.training(),
            Field(stored.attributes()), Optional(stored.extra_state())};
  }

  ir::Wrapper Decode(const schema::Wrapper& stored) {
    return {Field(stored.name()), Field(stored.state())};
  }

  ir::CompileSettings Decode(const schema::CompileSettings& stored) {
    return {Field(stored.module_path()), Field(stored.backend()), Field(stored.mode()),
            Field(stored.options()),     stored.fullgraph(),      stored.dynamic(),
            stored.disabled(),           Field(stored.chain())};
  }

  ir::Example Decode(const schema::Example& stored) {
    return {Field(stored.inputs()), Field(stored.outputs()), stored.function()};
  }

  ir::Kernel Decode(const schema::Kernel& stored) {
    return {Field(stored.key()), Field(stored.architecture()),
            static_cast<ir::StorageId>(stored.code()), Field(stored.torch()),
            Field(stored.features())};
  }

  ir::File Decode(const schema::File& stored) {
    return {Field(stored.name()), static_cast<ir::StorageId>(stored.contents())};
  }

  ir::Module Decode(const schema::Module& stored) {
    ir::State state = {.tensors = ToTable<ir::TensorId>(Field(stored.tensors())),
                       .entries = ToTable<ir::EntryId>(Field(stored.entries())),
                       .submodules = Field(stored.submodules())};
    return {Field(stored.functions()), std::move(state),          Field(stored.compile_settings()),
            Field(stored.notes()),     Field(stored.producers()), Field(stored.examples()),
            Field(stored.kernels()),   Field(stored.files())};
  }

  Placement Decode(const schema::Storage& stored) {
    return {stored.offset(),
            stored.size(),
            Scalars<uint64_t>(stored.hashes()),
            Scalars<uint64_t>(stored.ends()),
            stored.same_as(),
            stored.base()};
  }

  BaseReference Decode(const schema::Base& stored) {
    return {Field(stored.file_name()), Field(stored.content_id()), stored.index_hash()};
  }

  History Decode(const schema::History& stored) {
    return {Optional(stored.previous()), stored.first_index_hash()};
  }

  size_t budget_;
  std::set<std::string> extended_;
};

DecodedIndex Decoder::DecodeRoot(const schema::Index& stored) {
  NoteNewerFields(stored);
  std::vector<std::string> features = Field(stored.required_features());
  // First, because what follows may hold enum values that only a newer reader knows.
  CheckFeatures(features);
  return {Field(stored.module_()),
          {std::move(features), Field(stored.storages()), Optional(stored.base()),
           Optional(stored.history())},
          std::move(extended_)};
}

std::optional<BaseReference> Decoder::DecodeBase(const schema::Index& stored) {
  return Optional(stored.base());
}

}  // namespace

DecodedIndex DecodeIndex(Bytes index) {
  // FlatBuffers reads scalars in place.
  if (reinterpret_cast<uintptr_t>(index.data()) % sizeof(uint64_t) != 0) {
    return DecodeIndex(Storage::Copy(index).bytes());
  }
  return Decoder(index.size()).DecodeRoot(CheckStructure(index));
}

std::optional<BaseReference> DecodeBaseReference(Bytes index) {
  const Storage aligned = Aligned(Storage(index, nullptr));
  return Decoder(index.size()).DecodeBase(CheckStructure(aligned.bytes()));
}

}  // namespace gconv::archive
