// Everything but the graphs: state, compile settings, files and metadata.

#include "reports/diff/diff.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>

#include "base/elements.h"
#include "base/format.h"
#include "base/hash.h"
#include "base/stream.h"
#include "base/text.h"
#include "ir/text.h"
#include "reports/diff/facts.h"

namespace gconv::reports::diff {
namespace {

constexpr int64_t kElementsShown = 8;

std::string DatumText(const ir::State& state, const ir::Datum& datum) {
  return ToString(datum, {.tensor = [&](ir::TensorId id) { return LiteralText(state, id); }});
}

std::string ElementText(const Array& array, int64_t index) {
  return WithWideType(array.dtype, [&]<typename T>(T element) {
    LoadElements<T>(array.dtype, &array.data.bytes()[ByteCount(array.dtype, index)], {&element, 1});
    return Format("{}", element);
  });
}

std::string ModuleName(const std::string& path) {
  return path.empty() ? "the root" : Quote(path);
}

// The first name, in sorted order, of each tensor and of each storage.
struct FirstNames {
  explicit FirstNames(const ir::State& state) {
    const auto offer = [](std::string_view& first, std::string_view name) {
      first = first.empty() ? name : std::min(first, name);
    };
    for (const ir::Entry& entry : state.entries) {
      offer(of_tensor[entry.tensor], entry.name);
      if (const auto storage = state.tensors[entry.tensor].storage) {
        offer(of_storage[*storage], entry.name);
      }
    }
  }

  std::unordered_map<ir::TensorId, std::string_view> of_tensor;
  std::unordered_map<ir::StorageId, std::string_view> of_storage;
};

std::string EntryText(const ir::State& state, const ir::Entry& entry, const FirstNames& first) {
  constexpr auto kKinds = std::to_array<std::string_view>(
      {"parameter", "buffer", "non-persistent buffer", "attribute"});
  const ir::Tensor& tensor = state.tensors[entry.tensor];
  std::string text = Format("{} {}{}", kKinds.at(static_cast<size_t>(entry.kind)),
                            tensor.sparse ? "sparse " : "", ToString(tensor.dtype, tensor.sizes));
  if (tensor.storage && (tensor.offset != 0 || !IsContiguous(tensor.sizes, tensor.strides))) {
    text += Format(", strides {} from {}", ToString(tensor.strides), tensor.offset);
  }
  if (tensor.requires_grad) {
    text += ", requires grad";
  }
  if (tensor.device && tensor.device->kind != "cpu") {
    text += ", on " + ToString(*tensor.device);
  }
  if (first.of_tensor.at(entry.tensor) != entry.name) {
    text += ", tied to " + Quote(first.of_tensor.at(entry.tensor));
  } else if (tensor.storage && first.of_storage.at(*tensor.storage) != entry.name) {
    text += ", in the storage of " + Quote(first.of_storage.at(*tensor.storage));
  }
  return text;
}

Facts StateFacts(const ir::State& state) {
  Facts facts;
  const FirstNames first(state);
  for (const ir::Entry& entry : state.entries) {
    facts[Escape(entry.name)] = EntryText(state, entry, first);
  }
  for (const ir::Submodule& submodule : state.submodules) {
    const std::string name = ModuleName(submodule.path);
    facts["module " + name] =
        Format("{} in {} mode", Escape(submodule.type_name), submodule.training ? "train" : "eval");
    if (const auto* attributes = submodule.attributes.As<ir::Collection>()) {
      for (size_t i = 0; i < attributes->keys.size(); ++i) {
        facts[Format("attribute {} of {}", DatumText(state, attributes->keys[i]), name)] =
            DatumText(state, attributes->items[i]);
      }
    }
    if (submodule.extra_state) {
      facts["extra state of " + name] = DatumText(state, *submodule.extra_state);
    }
  }
  return facts;
}

// Of two arrays of one arithmetic type whose bytes differ.
Difference DescribeElements(const std::string& name, const Array& a, const Array& b) {
  const auto width = static_cast<size_t>(ByteCount(a.dtype, 1));
  const std::string_view left = AsText(a.data.bytes());
  const std::string_view right = AsText(b.data.bytes());
  int64_t count = 0;
  int64_t first = 0;
  for (int64_t i = ElementCount(a.shape) - 1; i >= 0; --i) {
    if (left.substr(i * width, width) != right.substr(i * width, width)) {
      ++count;
      first = i;
    }
  }
  return {"state",
          Format("{}, in {} of {} elements, the first at {}", Escape(name), count,
                 ElementCount(a.shape), first),
          ElementText(a, first), ElementText(b, first)};
}

void CompareElements(const ir::State& a, const ir::State& b, std::vector<Difference>& differences) {
  std::unordered_map<std::string_view, ir::TensorId> in_b;
  for (const ir::Entry& entry : b.entries) {
    in_b.emplace(entry.name, entry.tensor);
  }
  for (const ir::Entry& entry : a.entries) {
    const auto found = in_b.find(entry.name);
    if (found == in_b.end()) {
      continue;
    }
    const ir::Tensor& left = a.tensors[entry.tensor];
    const ir::Tensor& right = b.tensors[found->second];
    if (left.dtype != right.dtype || left.sizes != right.sizes) {
      continue;
    }
    if (!left.storage || !right.storage || !IsArithmetic(left.dtype)) {
      const std::string where = "the elements of " + Escape(entry.name);
      CompareFacts("state", {{where, LiteralText(a, entry.tensor)}},
                   {{where, LiteralText(b, found->second)}}, differences);
      continue;
    }
    Array x = ToArray(a, entry.tensor);
    Array y = ToArray(b, found->second);
    if (!SameBytes(x.data, y.data)) {
      x.data = Loaded(x.data);
      y.data = Loaded(y.data);
      differences.push_back(DescribeElements(entry.name, x, y));
    }
  }
}

Facts CompileFacts(const ir::Module& module) {
  Facts facts;
  for (const ir::CompileSettings& settings : module.compile_settings) {
    const auto put = [&](const std::string& what, const ir::Datum& value) {
      facts[Format("{} of {}", what, ModuleName(settings.module_path))] =
          DatumText(module.state, value);
    };
    put("backend", settings.backend);
    put("mode", settings.mode);
    put("options", settings.options);
    put("fullgraph", settings.fullgraph);
    put("dynamic", settings.dynamic ? ir::Datum(*settings.dynamic) : ir::Datum());
    put("disabled", settings.disabled);
    for (size_t i = 0; i < settings.chain.size(); ++i) {
      put(Format("wrapper {}", i), settings.chain[i].name);
      put(Format("the state of wrapper {}", i), settings.chain[i].state);
    }
  }
  return facts;
}

Facts FileFacts(const ir::Module& module) {
  Facts facts;
  for (const auto& [name, contents] : module.files) {
    const Storage bytes = Loaded(module.state.storages[contents]);
    facts[name] = Format("{} bytes, hash {:016x}", bytes.size(), Hash(bytes.bytes()));
  }
  return facts;
}

Facts MetadataFacts(const ir::Module& module) {
  Facts facts;
  for (const auto& [key, value] : module.notes.metadata) {
    std::string& text = facts[Escape(key)];  // A key may repeat.
    text += (text.empty() ? "" : ", ") + DatumText(module.state, value);
  }
  return facts;
}

}  // namespace

void CompareFacts(std::string_view part, const Facts& a, const Facts& b,
                  std::vector<Difference>& differences) {
  for (const auto& [where, text] : a) {
    const auto other = b.find(where);
    if (other == b.end()) {
      differences.push_back({part, where, text, std::nullopt});
    } else if (other->second != text) {
      differences.push_back({part, where, text, other->second});
    }
  }
  for (const auto& [where, text] : b) {
    if (!a.contains(where)) {
      differences.push_back({part, where, std::nullopt, text});
    }
  }
}

std::string LiteralText(const ir::State& state, ir::TensorId id) {
  const ir::Tensor& tensor = state.tensors[id];
  const std::string type = ToString(tensor.dtype, tensor.sizes);
  if (tensor.sparse) {
    return Format("sparse {}({} at {})", type, LiteralText(state, tensor.sparse->values),
                  LiteralText(state, tensor.sparse->indices));
  }
  const Array array = ToArray(state, id);
  if (!IsArithmetic(array.dtype) || ElementCount(array.shape) > kElementsShown) {
    return Format("{}(hash {:016x})", type, Hash(array.data.bytes()));
  }
  std::vector<std::string> elements;
  elements.reserve(kElementsShown);
  for (int64_t i = 0; i < ElementCount(array.shape); ++i) {
    elements.push_back(ElementText(array, i));
  }
  return Format("{}({})", type, Join(elements, ", "));
}

std::vector<Difference> Diff(const ir::Module& a, const ir::Module& b) {
  std::vector<Difference> differences;
  CompareFunctions(a, b, differences);
  CompareFacts("state", StateFacts(a.state), StateFacts(b.state), differences);
  CompareElements(a.state, b.state, differences);
  CompareFacts("compile", CompileFacts(a), CompileFacts(b), differences);
  CompareFacts("files", FileFacts(a), FileFacts(b), differences);
  CompareFacts("metadata", MetadataFacts(a), MetadataFacts(b), differences);
  return differences;
}

}  // namespace gconv::reports::diff
