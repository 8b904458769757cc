#include "converters/state_dict/safetensors_state.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "converters/state_dict/pickled_state.h"
#include "converters/state_dict/sharing.h"
#include "converters/state_dict/state_dict.h"
#include "files/side_files.h"
#include "ir/verify.h"

namespace gconv::state_dict {
namespace {

// Transformers 4 refuses a file that has metadata but names no format. So when gconv's own notes
// end the metadata, it adds one after them, and takes it off again on reading.
constexpr std::string_view kFormatKey = "format";
constexpr std::string_view kFormat = "pt";

bool IsOwnKey(std::string_view key) {
  return key == kSharingKey || key == kVersionsKey;
}

void AddFormat(ir::Properties& metadata) {
  if (!metadata.empty() && IsOwnKey(metadata.back().first) &&
      std::ranges::count(metadata, kFormatKey, &ir::Properties::value_type::first) == 0) {
    metadata.emplace_back(kFormatKey, kFormat);
  }
}

void RemoveFormat(ir::Properties& metadata) {
  if (metadata.size() > 1 && IsOwnKey(metadata[metadata.size() - 2].first) &&
      metadata.back().first == kFormatKey && metadata.back().second == kFormat) {
    metadata.pop_back();
  }
}

// Whether a checkpoint's tree has a leaf other than a tensor.
bool HasPlainData(const ir::Datum& datum) {
  const auto* collection = datum.As<ir::Collection>();
  return collection != nullptr ? std::ranges::any_of(collection->items, HasPlainData)
                               : !datum.Is<ir::TensorId>();
}

void ReportCheckpointLosses(const ir::Datum& tree, const LossHandler& on_loss) {
  const auto* members = tree.As<ir::Collection>();
  if (members == nullptr || members->keys.empty()) {
    if (HasPlainData(tree)) {
      on_loss("the checkpoint's plain data");
    }
    return;
  }
  for (size_t i = 0; i < members->keys.size(); ++i) {
    if (HasPlainData(members->items[i])) {
      on_loss(Format("the plain data in {}", Quote(KeyText(members->keys[i], i))));
    }
  }
}

// As in a state dict, a module's class, mode and plain attributes are taken to be in its code.
void ReportSubmoduleLosses(const ir::Submodule& submodule, const LossHandler& on_loss) {
  if (submodule.extra_state && submodule.type_name == kCheckpointType) {
    ReportCheckpointLosses(*submodule.extra_state, on_loss);
  } else if (submodule.extra_state) {
    on_loss(Format("the extra state of submodule {}", Quote(submodule.path)));
  }
  bool has_tensors = false;
  ir::ForEachLeaf<ir::TensorId>(submodule.attributes, [&](ir::TensorId) { has_tensors = true; });
  if (has_tensors) {
    on_loss(Format("the tensors within the attributes of submodule {}", Quote(submodule.path)));
  }
}

std::vector<ir::Entry> WritableEntries(const ir::State& state, const LossHandler& on_loss) {
  std::vector<ir::Entry> entries;
  for (const ir::Entry& entry : state.entries) {
    const ir::Tensor& tensor = state.tensors[entry.tensor];
    if (tensor.storage && safetensors::Supports(tensor.dtype)) {
      entries.push_back(entry);
    } else {
      on_loss(Format("the {} tensor {}", tensor.storage ? DTypeName(tensor.dtype) : "sparse",
                     Quote(entry.name)));
    }
  }
  return entries;
}

ir::Properties WritableMetadata(const ir::Notes& notes, const LossHandler& on_loss) {
  ir::Properties metadata;
  std::set<std::string_view> keys = {kSharingKey};
  for (const auto& [key, value] : notes.metadata) {
    if (keys.insert(key).second) {
      metadata.emplace_back(key, value);
    } else {
      on_loss(Format("another value under the metadata key {}", Quote(key)));
    }
  }
  if (!notes.doc.empty()) {
    on_loss("the doc string");
  }
  return metadata;
}

}  // namespace

ir::Module FromContents(safetensors::Contents contents) {
  ir::Module module;
  module.notes.metadata = std::move(contents.metadata);
  RemoveFormat(module.notes.metadata);
  for (NamedArray& tensor : contents.tensors) {
    module.state.entries.Add(
        {std::move(tensor.name), ir::AddTensor(module.state, std::move(tensor.array))});
  }
  return module;
}

safetensors::Contents ToContents(const ir::Module& module, const LossHandler& on_loss) {
  if (!module.functions.empty()) {
    on_loss("the graph");
  }
  if (!module.compile_settings.empty()) {
    on_loss("the compile settings");
  }
  for (const ir::Submodule& submodule : module.state.submodules) {
    ReportSubmoduleLosses(submodule, on_loss);
  }
  const std::vector<ir::Entry> entries = WritableEntries(module.state, on_loss);
  safetensors::Contents contents{.metadata = WritableMetadata(module.notes, on_loss)};
  if (std::optional<std::string> note = DescribeSharing(module.state, entries, on_loss)) {
    contents.metadata.emplace_back(kSharingKey, std::move(*note));
  }
  AddFormat(contents.metadata);
  for (const ir::Entry& entry : entries) {
    contents.tensors.push_back({entry.name, ToArray(module.state, entry.tensor)});
  }
  return contents;
}

ir::Module ReadSafetensors(const Storage& file, const std::filesystem::path& /*path*/) {
  ir::Module module = FromContents(safetensors::Read(file));
  RestoreSharing(module);
  ir::Verify(module);
  return module;
}

void WriteSafetensors(const ir::Module& module, const std::filesystem::path& path,
                      const LossHandler& on_loss) {
  SideFiles().CommitWith(path, safetensors::Encode(ToContents(module, on_loss)));
}

}  // namespace gconv::state_dict
