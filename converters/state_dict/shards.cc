// An index is {"metadata": {...}, "weight_map": {tensor's name: shard's file name}}.

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "converters/pt2/json.h"
#include "converters/state_dict/json_text.h"
#include "converters/state_dict/safetensors_state.h"
#include "converters/state_dict/sharing.h"
#include "converters/state_dict/state_dict.h"
#include "files/foreign_files.h"
#include "files/input_file.h"
#include "files/side_files.h"
#include "ir/verify.h"

namespace gconv::state_dict {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestIndex = 100'000'000;

// Reading any of a shard's storages first checks the whole shard against the hash in its name.
void CheckOnFirstUse(ir::State& state, const Storage& file, const std::string& name) {
  const Storage checked = Storage::Lazy(0, [file, name] {
    WithContext(Escape(name), [&] { CheckSideFile(name, file); });
    return Storage();
  });
  for (Storage& storage : state.storages) {
    storage = CheckedBy(storage, [checked] { checked.bytes(); });
  }
}

ir::Module ReadShard(const fs::path& index, const std::string& name) {
  fs::path path;
  try {
    path = LocateSideFile(index, name);
  } catch (const Error& error) {
    Fail(error.code(), "it lists the shard {}, {}", Quote(name), error.what());
  }
  const Storage file = OpenFile(path);
  return WithContext(Escape(name), [&] {
    if (safetensors::Recognizes(Prefix(file, kRecognizableStart).bytes())) {
      ir::Module shard = FromContents(safetensors::Read(file));
      CheckOnFirstUse(shard.state, file, name);
      return shard;
    }
    if (!RecognizesTorchFile(file)) {
      RefuseForeignFile(file);
      Fail(ErrorCode::kBadFile, "it is not a safetensors file or a PyTorch state dict");
    }
    ir::Module shard = ReadTorchFile(file, path);
    if (!shard.state.submodules.empty()) {
      Fail(ErrorCode::kUnsupported, "a shard must be a flat dict of tensors");
    }
    return shard;
  });
}

void Append(const ir::State& shard, ir::State& state) {
  const size_t first_storage = state.storages.size();
  const size_t first_tensor = state.tensors.size();
  for (const Storage& storage : shard.storages) {
    state.storages.Add(storage);
  }
  for (ir::Tensor tensor : shard.tensors) {
    tensor.storage = static_cast<ir::StorageId>(first_storage + Index(*tensor.storage));
    state.tensors.Add(std::move(tensor));
  }
  for (const auto& [name, tensor, kind] : shard.entries) {
    state.entries.Add({name, static_cast<ir::TensorId>(first_tensor + Index(tensor)), kind});
  }
}

// What is nested gets dotted keys.
void Flatten(const std::string& key, const pt2::Json& value, ir::Properties& metadata) {
  if (key.size() > 1000) {
    Fail(ErrorCode::kBadFile, "the metadata key {} is too long", Quote(key));
  }
  if (value.Is<std::string>()) {
    metadata.emplace_back(key, value.String());
  } else if (value.Is<int64_t>()) {
    metadata.emplace_back(key, Format("{}", value.Int()));
  } else if (value.Is<double>()) {
    metadata.emplace_back(key, Format("{}", value.Float()));
  } else if (value.Is<bool>()) {
    metadata.emplace_back(key, Format("{}", value.Bool()));
  } else if (value.IsList()) {
    for (size_t i = 0; i < value.Items().size(); ++i) {
      Flatten(Format("{}.{}", key, i), value.Items()[i], metadata);
    }
  } else if (!value.IsNull()) {
    for (const pt2::Json& member : value.Members()) {
      Flatten(Format("{}.{}", key, member.key()), member, metadata);
    }
  }
}

// All but the totals, which only describe the shards.
ir::Properties IndexMetadata(const pt2::Json& index) {
  ir::Properties metadata;
  if (const pt2::Json* members = index.Find("metadata")) {
    for (const pt2::Json& member : members->Members()) {
      if (member.key() != "total_size" && member.key() != "total_parameters") {
        Flatten(member.key(), member, metadata);
      }
    }
  }
  return metadata;
}

std::vector<safetensors::Contents> Split(const safetensors::Contents& whole, uint64_t shard_size) {
  std::vector<safetensors::Contents> shards = {{.metadata = whole.metadata}};
  uint64_t size = 0;
  for (const NamedArray& tensor : whole.tensors) {
    if (size > 0 && size + tensor.array.data.size() > shard_size) {
      shards.push_back({.metadata = whole.metadata});
      size = 0;
    }
    shards.back().tensors.push_back(tensor);
    size += tensor.array.data.size();
  }
  return shards;
}

}  // namespace

bool RecognizesIndex(const Storage& file) {
  const Storage start = Prefix(file, kRecognizableStart);
  const std::string_view text = AsText(start.bytes());
  const size_t first = text.find_first_not_of(" \t\r\n");
  return first != text.npos && text[first] == '{' &&
         AsText(Prefix(file, kLongestIndex).bytes()).find(R"("weight_map")") != text.npos;
}

ir::Module ReadShards(const Storage& file, const fs::path& path) {
  if (file.size() > kLongestIndex) {
    Fail(ErrorCode::kBadFile, "an index may have at most {} bytes", kLongestIndex);
  }
  const pt2::Json index = pt2::Json::Parse(AsText(file.bytes()));
  std::map<std::string, std::set<std::string>> shards;
  for (const pt2::Json& place : index["weight_map"].Members()) {
    shards[place.String()].insert(place.key());
  }
  ir::Module module;
  module.notes.metadata = IndexMetadata(index);
  std::set seen(module.notes.metadata.begin(), module.notes.metadata.end());
  std::set<std::string> names;
  for (auto& [name, missing] : shards) {
    const ir::Module shard = ReadShard(path, name);
    for (const ir::Entry& entry : shard.state.entries) {
      missing.erase(entry.name);
      if (!names.insert(entry.name).second) {
        Fail(ErrorCode::kBadFile, "the tensor {} is in {} and in another shard", Quote(entry.name),
             Escape(name));
      }
    }
    if (!missing.empty()) {
      Fail(ErrorCode::kBadFile, "{} lacks the tensor {}. Are the files of one download?",
           Escape(name), Quote(*missing.begin()));
    }
    Append(shard.state, module.state);
    for (const auto& property : shard.notes.metadata) {
      if (seen.insert(property).second) {
        module.notes.metadata.push_back(property);
      }
    }
  }
  RestoreSharing(module);
  ir::Verify(module);
  return module;
}

void WriteShards(const ir::Module& module, const fs::path& path, const LossHandler& on_loss,
                 uint64_t shard_size) {
  const std::vector<safetensors::Contents> shards = Split(ToContents(module, on_loss), shard_size);
  if (shards[0].tensors.empty()) {
    Fail(ErrorCode::kUnsupported, "there are no tensors to put in shards");
  }
  std::string stem = path.filename();
  stem.resize(stem.size() - kIndexEnding.size());
  SideFiles side_files;
  ir::Collection places{.kind = ir::CollectionKind::kDict};
  int64_t total_size = 0;
  for (size_t i = 0; i < shards.size(); ++i) {
    const std::string name =
        side_files.Add(path, Format("{}-{:05}-of-{:05}", stem, i + 1, shards.size()),
                       ".safetensors", safetensors::Encode(shards[i]));
    for (const NamedArray& tensor : shards[i].tensors) {
      Put(places, tensor.name, name);
      total_size += static_cast<int64_t>(tensor.array.data.size());
    }
  }
  ir::Collection totals{.kind = ir::CollectionKind::kDict};
  Put(totals, "total_size", total_size);
  ir::Collection index{.kind = ir::CollectionKind::kDict};
  Put(index, "metadata", std::move(totals));
  Put(index, "weight_map", std::move(places));
  const Storage text = Storage::Copy(AsBytes(JsonText(index, 2) + "\n"));
  side_files.CommitWith(path, {&text, 1});
}

}  // namespace gconv::state_dict
