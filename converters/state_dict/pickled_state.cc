#include "converters/state_dict/pickled_state.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "converters/state_dict/json_text.h"
#include "converters/state_dict/state_dict.h"
#include "ir/pytorch.h"
#include "ir/verify.h"

namespace gconv::state_dict {
namespace {

using ir::Collection;
using ir::CollectionKind;
using ir::Datum;
using Kind = Object::Kind;
using Objects = std::span<const Object* const>;

constexpr int kMaxDepth = ir::kMaxNesting - 8;

// The classes whose calls make a collection of their first argument, if they have one.
struct Container {
  std::string_view name;
  CollectionKind kind;
};

constexpr auto kContainers = std::to_array<Container>({
    {"collections.OrderedDict", CollectionKind::kDict},
    {"collections.Counter", CollectionKind::kDict},
    {"builtins.set", CollectionKind::kSet},
    {"builtins.frozenset", CollectionKind::kSet},
    {"torch.Size", CollectionKind::kTuple},
});

double FloatOf(const Object& object) {
  return object.kind == Kind::kFloat ? std::bit_cast<double>(object.integer)
                                     : static_cast<double>(object.Integer());
}

Datum MakeComplex(const Object& arguments) {
  return std::complex(FloatOf(arguments[0]), FloatOf(arguments[1]));
}

Datum MakeDevice(const Object& arguments) {
  ir::Device device = ReadDevice(arguments[0].Text());
  if (arguments.items.size() > 1) {
    device.index = static_cast<int32_t>(arguments[1].Integer());
  }
  return device;
}

// Protocol 2 has no bytes, and so writes text whose characters are their values.
Datum MakeEncoded(const Object& arguments) {
  ir::Blob blob;
  for (std::string_view text = arguments[0].Text(); !text.empty();) {
    const std::optional<CodePoint> character = DecodeUtf8(text);
    if (!character || character->value > 0xff || arguments[1].Text() != "latin1") {
      Fail(ErrorCode::kBadFile, "bytes are encoded in a way that pickle never does");
    }
    blob.bytes.push_back(static_cast<char>(character->value));
    text.remove_prefix(character->length);
  }
  return blob;
}

Datum MakeBytes(const Object& arguments) {
  if (arguments.Sequence().empty()) {
    return ir::Blob();
  }
  const Object& content = arguments[0];
  if (content.kind == Kind::kCall && content.items[0]->Name() == "_codecs.encode") {
    return MakeEncoded(*content.items[1]);
  }
  if (content.kind != Kind::kBytes) {
    Fail(ErrorCode::kBadFile, "bytes are made in a way that pickle never does");
  }
  return ir::Blob{std::string(content.text)};
}

// The functions whose calls make one plain value.
struct Maker {
  std::string_view name;
  Datum (*make)(const Object& arguments);
};

constexpr auto kMakers = std::to_array<Maker>({
    {"_codecs.encode", MakeEncoded},
    {"builtins.bytes", MakeBytes},
    {"builtins.bytearray", MakeBytes},
    {"builtins.complex", MakeComplex},
    {"torch.device", MakeDevice},
});

template <typename Table>
const auto* FindRow(const Table& table, std::string_view name) {
  const auto* row = std::ranges::find(table, name, &Table::value_type::name);
  return row == table.end() ? nullptr : row;
}

std::string Dotted(const std::string& path, const std::string& name) {
  return path.empty() || name.empty() ? path + name : Format("{}.{}", path, name);
}

bool IsFlat(const Datum& tree) {
  const auto* dict = tree.As<Collection>();
  return dict != nullptr && dict->kind == CollectionKind::kDict &&
         std::ranges::all_of(dict->keys, &Datum::Is<std::string>) &&
         std::ranges::all_of(dict->items, &Datum::Is<ir::TensorId>);
}

std::string Describe(const std::string& path) {
  return path.empty() ? "the content" : Quote(path);
}

// The key of a dict's item, or None in any other collection.
Datum KeyAt(const Collection& collection, size_t position) {
  return collection.keys.empty() ? Datum() : collection.keys[position];
}

// The older form gives the class of a module as a persistent id: ("module", class, source...).
Datum Skipped(const Object& maker) {
  const Object& name = maker.kind == Kind::kPersistent ? (*maker.items[0])[1] : maker;
  return ir::Symbol{name.kind == Kind::kName ? Escape(name.text) : "builtins.object"};
}

void ListSkipped(const Datum& tree, const std::string& path, std::vector<std::string>& skipped) {
  if (const auto* symbol = tree.As<ir::Symbol>()) {
    skipped.push_back(Format("{} ({})", Describe(path), symbol->name));
  } else if (const auto* collection = tree.As<Collection>()) {
    for (size_t i = 0; i < collection->items.size(); ++i) {
      const Datum key = KeyAt(*collection, i);
      ListSkipped(key, path, skipped);
      ListSkipped(collection->items[i], Dotted(path, KeyText(key, i)), skipped);
    }
  }
}

// Its weights, if it has any, are then within what was skipped.
void RefuseIfOnlyObjects(const ir::Module& module) {
  if (!module.state.entries.empty()) {
    return;
  }
  if (const std::vector<std::string> skipped = SkippedObjects(module); !skipped.empty()) {
    Fail(ErrorCode::kUnsupported,
         "it has no tensors, but for any within objects that gconv does not build, such as {}. For "
         "a whole model, use gconv.save, or save its state_dict().",
         skipped.front());
  }
}

class StateReader {
 public:
  StateReader(const Pickle& pickle, StorageSource source)
      : tensors_(module_.state, std::move(source)),
        budget_(std::min(kLeastBudget + 256 * pickle.size(), kMostBudget)) {}

  ir::Module Run(const Object& root) && {
    Datum tree = Read(root, "", 0);
    if (tree.Is<ir::TensorId>()) {
      module_.state.entries.Add({"tensor", *tree.As<ir::TensorId>()});
    } else {
      NameTensors(tree, "");
    }
    if (!IsFlat(tree)) {
      module_.state.submodules.push_back(
          {.type_name = std::string(kCheckpointType), .extra_state = std::move(tree)});
    }
    RefuseIfOnlyObjects(module_);
    if (!versions_.items.empty()) {
      module_.notes.metadata.emplace_back(
          kVersionsKey, WithContext("its _metadata", [&] { return JsonText(versions_); }));
    }
    ir::Verify(module_);
    return std::move(module_);
  }

 private:
  // A shared object is copied for each use, so a short pickle could otherwise fill all memory.
  static constexpr size_t kLeastBudget = size_t{32} << 20;
  static constexpr size_t kMostBudget = size_t{1} << 30;

  void Spend(size_t bytes) {
    if (bytes > budget_) {
      Fail(ErrorCode::kBadFile, "its plain data would take too much memory");
    }
    budget_ -= bytes;
  }

  Datum Read(const Object& object, const std::string& path, int depth) {
    if (depth > kMaxDepth) {
      Fail(ErrorCode::kBadFile, "its data holds itself, or nests more than {} deep", kMaxDepth);
    }
    Spend(sizeof(Datum) + object.text.size() + path.size());
    switch (object.kind) {
      case Kind::kNone:
        return {};
      case Kind::kBool:
        return object.integer != 0;
      case Kind::kInteger:
        return object.integer;
      case Kind::kFloat:
        return FloatOf(object);
      case Kind::kText:
        return std::string(object.text);
      case Kind::kBytes:
        return ir::Blob{std::string(object.text)};
      case Kind::kTuple:
        return ReadItems({CollectionKind::kTuple}, object.items, path, depth);
      case Kind::kList:
        return ReadItems({CollectionKind::kList}, object.items, path, depth);
      case Kind::kSet:
        return ReadItems({CollectionKind::kSet}, object.items, path, depth);
      case Kind::kFrozenSet:
        return ReadItems({CollectionKind::kSet, "builtins.frozenset"}, object.items, path, depth);
      case Kind::kDict:
        return ReadItems({CollectionKind::kDict}, object.items, path, depth);
      case Kind::kCall:
        return ReadCall(object, path, depth);
      case Kind::kName:
        if (const std::optional<DType> dtype = ir::DTypeFromTorchName(object.text)) {
          return *dtype;
        }
        return Skipped(object);
      case Kind::kLongInteger:
        return ir::Symbol{"builtins.int"};
      case Kind::kPersistent:
        break;
    }
    if (IsStorage(object)) {
      Refuse(path, "a storage outside a tensor");
    }
    return Skipped(object);
  }

  [[noreturn]] static void Refuse(const std::string& path, std::string_view what) {
    Fail(ErrorCode::kUnsupported, "{} is {}, which gconv cannot keep", Describe(path), what);
  }

  Collection ReadItems(Collection collection, Objects objects, const std::string& path, int depth) {
    const bool keyed = collection.kind == CollectionKind::kDict;
    for (size_t i = 0; i < objects.size(); ++i) {
      const size_t position = collection.items.size();
      if (keyed) {
        collection.keys.push_back(Read(*objects[i++], path, depth + 1));
      }
      const std::string name = KeyText(keyed ? collection.keys.back() : Datum(), position);
      collection.items.push_back(Read(*objects[i], Dotted(path, name), depth + 1));
    }
    return collection;
  }

  Datum ReadCall(const Object& call, const std::string& path, int depth) {
    const Object& callee = *call.items[0];
    const std::string_view function = callee.kind == Kind::kName ? callee.text : "";
    const Object& arguments = *call.items[1];
    if (const Container* container = FindRow(kContainers, function)) {
      return ReadContainer(*container, call, path, depth);
    }
    const Maker* maker = FindRow(kMakers, function);
    if (maker == nullptr && !MakesTensor(function)) {
      Spend(function.size());
      return Skipped(callee);
    }
    if (call.items.size() > 2 || call.state != nullptr) {
      Refuse(path, Format("the result of {} with more put into it", Quote(function)));
    }
    if (maker != nullptr) {
      Datum value = maker->make(arguments);
      Spend(value.Is<ir::Blob>() ? value.As<ir::Blob>()->bytes.size() : 0);
      return value;
    }
    Spend(sizeof(ir::Tensor));
    return WithContext([&] { return Describe(path); },
                       [&] { return tensors_.Add(function, arguments); });
  }

  Collection ReadContainer(const Container& container, const Object& call, const std::string& path,
                           int depth) {
    const bool keyed = container.kind == CollectionKind::kDict;
    const Object& arguments = *call.items[1];
    std::vector<const Object*> items;
    if (!arguments.Sequence().empty()) {
      if (!keyed) {
        items = arguments[0].Sequence();
      } else if (arguments[0].kind == Kind::kDict) {
        items = arguments[0].items;
      } else {
        for (const Object* pair : arguments[0].Sequence()) {
          items.insert(items.end(), {&(*pair)[0], &(*pair)[1]});
        }
      }
    }
    items.insert(items.end(), call.items.begin() + 2, call.items.end());
    Spend(items.size() * sizeof(void*));
    if (call.state != nullptr) {
      ReadAttributes(Read(*call.state, path, depth + 1), path);
    }
    const std::string_view name = container.name == "builtins.set" ? "" : container.name;
    return ReadItems({container.kind, std::string(name)}, items, path, depth);
  }

  // A state dict has one attribute, {"_metadata": {module's path: {"version": 1}}}.
  void ReadAttributes(const Datum& attributes, const std::string& path) {
    const auto* members = attributes.As<Collection>();
    const bool expected = members != nullptr && members->keys == std::vector<Datum>{"_metadata"};
    const Collection* modules = expected ? members->items[0].As<Collection>() : nullptr;
    if (modules == nullptr) {
      Refuse(path, "a dict with attributes other than _metadata");
    }
    Collection usual{.kind = CollectionKind::kDict};
    Put(usual, "version", int64_t{1});
    for (size_t i = 0; i < modules->keys.size(); ++i) {
      const auto* metadata = modules->items[i].As<Collection>();
      if (metadata == nullptr || metadata->keys != usual.keys || metadata->items != usual.items) {
        Put(versions_, Dotted(path, KeyText(modules->keys[i], i)), modules->items[i]);
      }
    }
  }

  void NameTensors(const Datum& tree, const std::string& path) {
    if (const auto* tensor = tree.As<ir::TensorId>()) {
      if (!names_.insert(path).second) {
        Fail(ErrorCode::kUnsupported, "two tensors would have the name {}", Quote(path));
      }
      module_.state.entries.Add({path, *tensor});
    } else if (const auto* collection = tree.As<Collection>()) {
      for (size_t i = 0; i < collection->items.size(); ++i) {
        NameTensors(collection->items[i], Dotted(path, KeyText(KeyAt(*collection, i), i)));
      }
    }
  }

  ir::Module module_;
  TensorBuilder tensors_;
  size_t budget_;
  Collection versions_{.kind = CollectionKind::kDict};
  std::unordered_set<std::string> names_;
};

}  // namespace

std::vector<std::string> SkippedObjects(const ir::Module& module) {
  std::vector<std::string> skipped;
  for (const ir::Submodule& root : module.state.submodules) {
    if (root.extra_state) {
      ListSkipped(*root.extra_state, "", skipped);
    }
  }
  return skipped;
}

ir::Module ReadPickledState(const Pickle& pickle, StorageSource source) {
  return StateReader(pickle, std::move(source)).Run(pickle.root());
}

std::string KeyText(const Datum& key, size_t position) {
  if (const auto* text = key.As<std::string>()) {
    return *text;
  }
  return key.Is<int64_t>() ? Format("{}", *key.As<int64_t>()) : Format("{}", position);
}

}  // namespace gconv::state_dict
