#include "archive/content_id.h"

#include <array>
#include <bit>
#include <ranges>
#include <type_traits>
#include <unordered_map>

// These calls link SHA-256 alone. Their successors would bring all of OpenSSL's providers.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include "archive/chunks.h"
#include "base/format.h"
#include "base/profiler.h"

namespace gconv::archive {
namespace {

using Digest = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

Digest Sha256(Bytes bytes) {
  SHA256_CTX context;
  Digest digest;
  SHA256_Init(&context);
  SHA256_Update(&context, bytes.data(), bytes.size());
  SHA256_Final(digest.data(), &context);
  return digest;
}

template <typename Id>
using Numbers = std::unordered_map<Id, uint64_t>;

// The canonical encoding of a module, less the digests of its storages. Each Put takes its struct
// apart with a structured binding, so that a field added to the IR stops the build.
class Encoding {
 public:
  explicit Encoding(const ir::Module& module) : state_(module.state) {
    const auto& [functions, state, compile_settings, notes, producers, examples, kernels, files] =
        module;
    const auto& [storages, tensors, entries, submodules] = state;
    PutAll(std::string("gmod content 1"), entries, submodules, functions, compile_settings);
    if (!files.empty()) {
      PutAll(std::string("files"), files);
    }
  }

  template <typename... Items>
  Encoding(const ir::State& state, const std::string& label, const Items&... items)
      : state_(state) {
    PutAll(label, items...);
  }

  const std::vector<ir::StorageId>& storages() const { return storages_; }

  // Reads the storages, in bounded memory.
  std::string Hash() const {
    std::vector<Chunk> chunks;
    for (const ir::StorageId id : storages_) {
      AddChunks(Index(id), state_.storages[id].size(), chunks);
    }
    std::vector<Digest> digests(chunks.size());
    ForEachChunk(chunks, [&](size_t position, std::span<std::byte> buffer) {
      const Chunk& chunk = chunks[position];
      state_.storages[static_cast<ir::StorageId>(chunk.storage)].ReadChunk(chunk.number, buffer);
      digests[position] = Sha256(buffer);
    });
    std::string whole = text_;
    whole += AsText(std::as_bytes(std::span(digests)));
    std::string hash;
    for (const unsigned byte : Sha256(AsBytes(whole))) {
      hash += Format("{:02x}", byte);
    }
    return hash;
  }

 private:
  template <typename... Items>
  void PutAll(const Items&... items) {
    (Put(items), ...);
  }

  // A reference is its target's number in order of first mention, and that mention also says what
  // the target is. Positions in the module's tables, which extras disturb, thus play no part.
  template <typename Id>
  bool IsFirstMention(Id id, Numbers<Id>& numbers) {
    const auto [found, first] = numbers.try_emplace(id, numbers.size());
    Put(found->second);
    return first;
  }

  void Put(ir::ValueId id) {
    if (IsFirstMention(id, value_numbers_)) {
      const auto& [name, type, notes] = function_->values[id];
      PutAll(name, type);
    }
  }

  void Put(ir::GraphId id) {
    if (IsFirstMention(id, graph_numbers_)) {
      const auto& [name, inputs, weights, nodes, results, notes] = function_->graphs[id];
      PutAll(name, inputs, weights, nodes, results);
    }
  }

  void Put(ir::TensorId id) {
    if (IsFirstMention(id, tensor_numbers_)) {
      const auto& [dtype, sizes, strides, offset, storage, sparse, requires_grad, device, notes] =
          state_.tensors[id];
      PutAll(dtype, sizes, strides, offset, storage, sparse, requires_grad, device);
    }
  }

  void Put(ir::StorageId id) {
    if (IsFirstMention(id, storage_numbers_)) {
      Put(state_.storages[id].size());
      storages_.push_back(id);
    }
  }

  template <typename Number>
    requires std::is_integral_v<Number> || std::is_enum_v<Number>
  void Put(Number number) {
    const auto bytes = std::bit_cast<std::array<char, 8>>(static_cast<int64_t>(number));
    text_.append(bytes.data(), bytes.size());
  }

  void Put(double real) { Put(std::bit_cast<uint64_t>(real)); }

  void Put(const std::string& text) {
    Put(text.size());
    text_ += text;
  }

  template <std::ranges::range Items>
  void Put(const Items& items) {
    Put(items.size());
    for (const auto& item : items) {
      Put(item);
    }
  }

  template <typename Item>
  void Put(const std::optional<Item>& item) {
    Put(item.has_value());
    if (item) {
      Put(*item);
    }
  }

  // A Dim or a Datum. The alternatives of a Datum are in the order of the schema's DatumKind.
  template <typename... Alternatives>
  void Put(const std::variant<Alternatives...>& variant) {
    Put(variant.index());
    std::visit([this](const auto& alternative) { this->Put(alternative); }, variant);
  }

  void Put(const ir::Datum& datum) { Put(datum.variant()); }
  static void Put(ir::None /*none*/) {}
  void Put(std::complex<double> number) { PutAll(number.real(), number.imag()); }
  void Put(const ir::Blob& blob) { Put(blob.bytes); }
  void Put(const ir::Symbol& symbol) { Put(symbol.name); }
  void Put(const ir::AttributeRef& reference) { Put(reference.name); }

  void Put(const ir::Device& device) {
    const auto& [kind, index] = device;
    PutAll(kind, index);
  }

  void Put(const ir::Type& type) {
    const auto& [kind, dtype, shape, device, element, name] = type;
    PutAll(kind, dtype, shape, device, element, name);
  }

  void Put(const ir::Collection& collection) {
    const auto& [kind, type_name, keys, items] = collection;
    PutAll(kind, type_name, keys, items);
  }

  void Put(const ir::OpName& op) {
    const auto& [domain, name, overload] = op;
    PutAll(domain, name, overload);
  }

  void Put(const ir::Attribute& attribute) {
    const auto& [name, value, notes] = attribute;
    PutAll(name, value);
  }

  void Put(const ir::Node& node) {
    const auto& [op, inputs, attributes, outputs, name, module_path, source, notes] = node;
    PutAll(op, inputs, attributes, outputs, name, module_path, source);
  }

  void Put(const ir::Weight& weight) {
    const auto& [value, entry] = weight;
    PutAll(value, entry);
  }

  void Put(const ir::Result& result) {
    const auto& [value, type, notes] = result;
    PutAll(value, type);
  }

  void Put(const ir::Opset& opset) {
    const auto& [domain, version] = opset;
    PutAll(domain, version);
  }

  void Put(const ir::SizeSymbol& symbol) {
    const auto& [name, min, max] = symbol;
    PutAll(name, min, max);
  }

  void Put(const ir::Parameter& parameter) {
    const auto& [name, tree, default_value, keyword_only, donated] = parameter;
    PutAll(name, tree, default_value, keyword_only, donated);
  }

  void Put(const ir::Signature& signature) {
    const auto& [parameters, result, written, module_calls] = signature;
    PutAll(parameters, result, written);
    if (module_calls) {
      PutAll(std::string("module calls"), *module_calls);
    }
  }

  void Put(const ir::Function& function) {
    function_ = &function;
    value_numbers_ = Numbers<ir::ValueId>();
    graph_numbers_ = Numbers<ir::GraphId>();
    const auto& [name, role, mode, opsets, attributes, values, graphs, symbols, guards, signature,
                 notes] = function;
    PutAll(name, role, mode, opsets, attributes, ir::kBody, symbols, guards, signature);
  }

  void Put(const ir::SparseParts& parts) {
    const auto& [values, indices] = parts;
    PutAll(values, indices);
  }

  void Put(const ir::Entry& entry) {
    const auto& [name, tensor, kind] = entry;
    PutAll(name, tensor, kind);
  }

  void Put(const ir::Submodule& submodule) {
    const auto& [path, type_name, training, attributes, extra_state] = submodule;
    PutAll(path, type_name, training, attributes, extra_state);
  }

  void Put(const ir::Wrapper& wrapper) {
    const auto& [name, state] = wrapper;
    PutAll(name, state);
  }

  void Put(const ir::CompileSettings& settings) {
    const auto& [module_path, backend, mode, options, fullgraph, dynamic, disabled, chain] =
        settings;
    PutAll(module_path, backend, mode, options, fullgraph, dynamic, disabled, chain);
  }

  void Put(const ir::Kernel& kernel) {
    const auto& [key, architecture, code, torch, features] = kernel;
    PutAll(key, architecture, code, torch, features);
  }

  void Put(const ir::File& file) {
    const auto& [name, contents] = file;
    PutAll(name, contents);
  }

  const ir::State& state_;
  const ir::Function* function_ = nullptr;
  Numbers<ir::ValueId> value_numbers_;
  Numbers<ir::GraphId> graph_numbers_;
  Numbers<ir::TensorId> tensor_numbers_;
  Numbers<ir::StorageId> storage_numbers_;
  std::vector<ir::StorageId> storages_;
  std::string text_;
};

}  // namespace

std::string ContentId(const ir::Module& module) {
  const ProfileSpan span("archive", "content id");
  return Encoding(module).Hash();
}

std::string DigestWithKernels(const ir::Module& module, std::string_view content_id) {
  return Encoding(module.state, "gmod digest 1", std::string(content_id), module.kernels).Hash();
}

std::string FunctionHash(const ir::Module& module, size_t position) {
  // These differ between saves of one model, and change no code.
  ir::Function function = module.functions.at(position);
  for (ir::Graph& graph : function.graphs) {
    for (ir::Node& node : graph.nodes) {
      node.source = {};
    }
  }
  if (function.signature) {
    function.signature->module_calls.reset();
  }
  std::vector<ir::CompileSettings> settings = module.compile_settings;
  for (ir::CompileSettings& each : settings) {
    each.chain.clear();
  }
  return Encoding(module.state, "gmod function 1", function, settings).Hash();
}

std::vector<ir::StorageId> ContentStorages(const ir::Module& module) {
  return Encoding(module).storages();
}

}  // namespace gconv::archive
