#include "converters/readable/aten/state_tables.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/dtype.h"
#include "base/ranges.h"
#include "base/text.h"
#include "converters/readable/aten/data.h"
#include "converters/readable/syntax/source_error.h"

namespace gconv::readable::aten {
namespace {

using ir::Datum;
using Fields = std::vector<ir::Attribute>;
using NamedTensors = std::vector<std::pair<std::string, ir::TensorId>>;

constexpr std::string_view kUnnamed = "storage:";

// By EntryKind.
constexpr auto kEntryKinds =
    std::to_array<std::string_view>({"parameter", "buffer", "non-persistent buffer", "attribute"});

template <typename Id>
Datum Position(Id id) {
  return static_cast<int64_t>(Index(id));
}

template <typename Items, typename Describe>
Datum ListOf(const Items& items, const Describe& describe) {
  return ir::MakeList(MapTo<Datum>(items, describe));
}

Datum DescribeShape(const Shape& shape) {
  return ListOf(shape, [](int64_t size) { return Datum(size); });
}

Datum DescribeTensors(const NamedTensors& tensors) {
  return ListOf(tensors, [](const auto& pair) { return MakeTuple({pair.first, pair.second}); });
}

// Whether the tensor is all of its storage, in a form that any safetensors reads.
bool Covers(const ir::State& state, const ir::Tensor& tensor) {
  return IsArithmetic(tensor.dtype) && tensor.offset == 0 &&
         tensor.strides == ContiguousStrides(tensor.sizes) &&
         std::cmp_equal(ByteCount(tensor.dtype, ElementCount(tensor.sizes)),
                        state.storages[*tensor.storage].size());
}

std::vector<NamedArray> StoragesAsArrays(const ir::State& state) {
  std::vector<NamedArray> arrays;
  for (const Storage& storage : state.storages) {
    arrays.push_back({Format("{}{}", kUnnamed, arrays.size()),
                      {DType::kUInt8, {static_cast<int64_t>(storage.size())}, storage}});
  }
  for (const ir::Entry& entry : state.entries) {
    const ir::Tensor& tensor = state.tensors[entry.tensor];
    NamedArray& stored = arrays[Index(*tensor.storage)];
    const bool usable =
        IsUtf8(entry.name) && !entry.name.starts_with(kUnnamed) && !entry.name.starts_with("__");
    if (usable && stored.name.starts_with(kUnnamed) && Covers(state, tensor)) {
      stored = {entry.name, {tensor.dtype, tensor.sizes, stored.array.data}};
    }
  }
  return arrays;
}

Datum DescribeTensor(const ir::State& state, const ir::Tensor& tensor, const Array& stored) {
  Fields fields = {{"storage", Position(*tensor.storage)}, {"requires_grad", tensor.requires_grad}};
  if (tensor.device) {
    fields.push_back({"device", *tensor.device});
  }
  if (!Covers(state, tensor) || tensor.dtype != stored.dtype || tensor.sizes != stored.shape) {
    fields.insert(fields.end(), {{"dtype", tensor.dtype},
                                 {"sizes", DescribeShape(tensor.sizes)},
                                 {"strides", DescribeShape(tensor.strides)},
                                 {"offset", tensor.offset}});
  }
  return MakeDict(fields);
}

Datum DescribeEntry(const ir::Entry& entry) {
  return MakeDict({{"name", entry.name},
                   {"tensor", Position(entry.tensor)},
                   {"kind", std::string(kEntryKinds.at(static_cast<size_t>(entry.kind)))}});
}

Datum DescribeSubmodule(const ir::Submodule& submodule) {
  Fields fields = {{"path", submodule.path},
                   {"type", submodule.type_name},
                   {"training", submodule.training},
                   {"attributes", submodule.attributes}};
  if (submodule.extra_state) {
    fields.push_back({"extra_state", *submodule.extra_state});
  }
  return MakeDict(fields);
}

// Data has no position in the code, so an error is thrown at offset 0 for the caller to locate.
template <typename T>
const T& Expect(const Datum& datum, std::string_view what) {
  if (!datum.Is<T>()) {
    FailAt(0, "{} is missing or of the wrong type", what);
  }
  return *datum.As<T>();
}

const std::vector<Datum>& ItemsOf(const Datum& datum, std::string_view what) {
  return Expect<ir::Collection>(datum, what).items;
}

// A dict whose keys are strings.
class Row {
 public:
  explicit Row(const Datum& datum) : dict_(Expect<ir::Collection>(datum, "a row")) {}

  const Datum* Find(std::string_view key) const {
    const auto found = std::ranges::find(dict_.keys, Datum(std::string(key)));
    return found == dict_.keys.end() ? nullptr : &dict_.items[found - dict_.keys.begin()];
  }

  Datum Any(std::string_view key) const { return Find(key) != nullptr ? *Find(key) : Datum(); }

  template <typename T>
  T Get(std::string_view key) const {
    return Expect<T>(Any(key), Quote(key));
  }

  template <typename T>
  std::optional<T> Optional(std::string_view key) const {
    return Any(key).Is<ir::None>() ? std::nullopt : std::optional(Get<T>(key));
  }

  template <typename Id>
  Id GetId(std::string_view key, size_t count) const {
    const auto position = Get<int64_t>(key);
    if (position < 0 || std::cmp_greater_equal(position, count)) {
      FailAt(0, "{} is out of range", Quote(key));
    }
    return static_cast<Id>(position);
  }

  Shape GetShape(std::string_view key) const {
    const auto sizes = Get<ir::Collection>(key);
    return MapTo<int64_t>(sizes.items,
                          [&](const Datum& size) { return Expect<int64_t>(size, key); });
  }

  // Calls `visit` on each pair of a string and data in a list.
  template <typename Visit>
  void ForEachPair(std::string_view key, const Visit& visit) const {
    const ir::Collection pairs = Optional<ir::Collection>(key).value_or(ir::Collection());
    for (const Datum& pair : pairs.items) {
      const std::vector<Datum>& items = ItemsOf(pair, key);
      visit(Expect<std::string>(items.size() == 2 ? items[0] : Datum(), key), items.back());
    }
  }

  NamedTensors GetTensors(std::string_view key) const {
    NamedTensors tensors;
    ForEachPair(key, [&](const std::string& name, const Datum& tensor) {
      tensors.emplace_back(name, Expect<ir::TensorId>(tensor, key));
    });
    return tensors;
  }

 private:
  const ir::Collection& dict_;
};

ir::Tensor ReadTensor(const Row& row, const std::vector<const Array*>& arrays) {
  const auto storage = row.GetId<ir::StorageId>("storage", arrays.size());
  const Array& stored = *arrays[Index(storage)];
  ir::Tensor tensor{.dtype = stored.dtype,
                    .sizes = stored.shape,
                    .strides = ContiguousStrides(stored.shape),
                    .storage = storage,
                    .requires_grad = row.Get<bool>("requires_grad"),
                    .device = row.Optional<ir::Device>("device")};
  if (row.Find("dtype") != nullptr) {
    tensor.dtype = row.Get<DType>("dtype");
    tensor.sizes = row.GetShape("sizes");
    tensor.strides = row.GetShape("strides");
    tensor.offset = row.Get<int64_t>("offset");
  }
  return tensor;
}

ir::Entry ReadEntry(const Row& row, const ir::State& state) {
  const auto* kind = std::ranges::find(kEntryKinds, row.Get<std::string>("kind"));
  return {row.Get<std::string>("name"), row.GetId<ir::TensorId>("tensor", state.tensors.size()),
          static_cast<ir::EntryKind>(kind - kEntryKinds.begin())};
}

ir::Kernel ReadKernel(const Row& row, size_t storages) {
  ir::Kernel kernel = {row.Get<std::string>("key"), row.Get<std::string>("architecture"),
                       row.GetId<ir::StorageId>("code", storages),
                       row.Optional<std::string>("torch").value_or("")};
  if (kernel.from_inductor()) {
    const auto features = row.Get<ir::Collection>("features");
    for (const Datum& feature : features.items) {
      kernel.features.push_back(Expect<std::string>(feature, "features"));
    }
  }
  return kernel;
}

ir::Submodule ReadSubmodule(const Row& row) {
  const Datum* extra = row.Find("extra_state");
  return {row.Get<std::string>("path"), row.Get<std::string>("type"), row.Get<bool>("training"),
          row.Any("attributes"), extra != nullptr ? std::optional(*extra) : std::nullopt};
}

constexpr auto kSettingKeys = std::to_array<std::string_view>(
    {"module", "backend", "mode", "options", "fullgraph", "dynamic", "disabled", "chain"});

ir::CompileSettings ReadSettings(const Datum& datum) {
  for (const Datum& key : Expect<ir::Collection>(datum, "a dict").keys) {
    if (std::ranges::count(kSettingKeys, Expect<std::string>(key, "a key")) == 0) {
      FailAt(0, "{} is not a compile setting", Quote(*key.As<std::string>()));
    }
  }
  const Row row(datum);
  ir::CompileSettings settings{row.Get<std::string>("module"),
                               row.Optional<std::string>("backend").value_or(""),
                               row.Optional<std::string>("mode").value_or(""),
                               row.Any("options"),
                               row.Optional<bool>("fullgraph").value_or(false),
                               row.Optional<bool>("dynamic"),
                               row.Optional<bool>("disabled").value_or(false)};
  row.ForEachPair("chain", [&](const std::string& name, const Datum& state) {
    settings.chain.push_back({name, state});
  });
  return settings;
}

}  // namespace

void WriteState(const ir::Module& module, WeightsWriter& weights) {
  const ir::State& state = module.state;
  if (std::ranges::any_of(state.tensors, [](const auto& tensor) { return !tensor.storage; })) {
    Fail(ErrorCode::kUnsupported, "readable code for PyTorch cannot hold a sparse tensor");
  }
  const auto put = [&](std::string_view table, const auto& items, const auto& describe) {
    if (!items.empty()) {
      weights.PutText(subject::kState, table, OneLine(DataCode(ListOf(items, describe))));
    }
  };
  const std::vector<NamedArray> arrays = StoragesAsArrays(state);
  put("storages", arrays, [&](const NamedArray& stored) {
    weights.PutArray(stored.name, stored.array);
    return MakeDict({{"key", stored.name}});
  });
  put("tensors", state.tensors, [&](const ir::Tensor& tensor) {
    return DescribeTensor(state, tensor, arrays[Index(*tensor.storage)].array);
  });
  put("entries", state.entries, DescribeEntry);
  put("modules", state.submodules, DescribeSubmodule);
  put("examples", module.examples, [](const ir::Example& example) {
    Fields fields = {{"inputs", DescribeTensors(example.inputs)},
                     {"outputs", DescribeTensors(example.outputs)}};
    if (example.function != 0) {
      fields.push_back({"function", int64_t{example.function}});
    }
    return MakeDict(fields);
  });
  put("kernels", module.kernels, [](const ir::Kernel& kernel) {
    Fields fields = {{"key", kernel.key},
                     {"architecture", kernel.architecture},
                     {"code", Position(kernel.code)}};
    if (kernel.from_inductor()) {
      fields.push_back({"torch", kernel.torch});
      fields.push_back(
          {"features", ListOf(kernel.features, [](const auto& name) { return name; })});
    }
    return MakeDict(fields);
  });
}

void ReadState(WeightsReader& weights, ir::Module& module) {
  const auto take = [&](std::string_view table, const auto& read) {
    const std::string_view text = weights.TakeText(subject::kState, table);
    const Datum rows = text.empty() ? ir::MakeList({}) : ReadStoredData(text, table);
    try {
      for (const Datum& row : ItemsOf(rows, table)) {
        read(Row(row));
      }
    } catch (const SourceError&) {
      FailDamaged(table);
    }
  };
  ir::State& state = module.state;
  std::vector<const Array*> arrays;
  take("storages", [&](const Row& row) {
    const auto key = row.Get<std::string>("key");
    if (arrays.emplace_back(weights.FindArray(key)) == nullptr) {
      Fail(ErrorCode::kBadFile, "the weights file lacks the tensor {}", Quote(key));
    }
    state.storages.Add(arrays.back()->data);
  });
  take("tensors", [&](const Row& row) { state.tensors.Add(ReadTensor(row, arrays)); });
  take("entries", [&](const Row& row) { state.entries.Add(ReadEntry(row, state)); });
  take("modules", [&](const Row& row) { state.submodules.push_back(ReadSubmodule(row)); });
  take("examples", [&](const Row& row) {
    module.examples.push_back(
        {row.GetTensors("inputs"), row.GetTensors("outputs"),
         static_cast<uint32_t>(row.Optional<int64_t>("function").value_or(0))});
  });
  take("kernels",
       [&](const Row& row) { module.kernels.push_back(ReadKernel(row, arrays.size())); });
}

std::string CompileStatement(const ir::Module& module) {
  const Datum all = ListOf(module.compile_settings, [](const ir::CompileSettings& settings) {
    return MakeDict({{"module", settings.module_path},
                     {"backend", settings.backend},
                     {"mode", settings.mode},
                     {"options", settings.options},
                     {"fullgraph", settings.fullgraph},
                     {"dynamic", settings.dynamic ? Datum(*settings.dynamic) : Datum()},
                     {"disabled", settings.disabled},
                     {"chain", ListOf(settings.chain, [](const ir::Wrapper& wrapper) {
                        return MakeTuple({wrapper.name, wrapper.state});
                      })}});
  });
  return module.compile_settings.empty() ? "" : Lines(DataCode(all).Between("COMPILE = "), 0);
}

std::vector<ir::CompileSettings> ReadCompileSettings(const Expression& setting) {
  if (setting.form != Form::kList) {
    FailAt(setting.offset, "expected a list of dicts");
  }
  std::vector<ir::CompileSettings> all;
  for (const Expression& item : setting.items) {
    const Datum datum = ReadData(item);
    try {
      all.push_back(ReadSettings(datum));
    } catch (const SourceError& error) {
      FailAt(item.offset, "{}", error.what());
    }
  }
  return all;
}

}  // namespace gconv::readable::aten
