#include "converters/state_dict/sharing.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/dtype.h"
#include "base/error.h"
#include "base/stream.h"
#include "base/text.h"
#include "converters/pt2/json.h"
#include "converters/state_dict/json_text.h"
#include "ir/verify.h"

namespace gconv::state_dict {
namespace {

using ir::Collection;
using ir::CollectionKind;

// The bytes of its storage from a tensor's first element to its last. It must have some.
std::pair<int64_t, int64_t> Reach(const ir::Tensor& tensor) {
  int64_t last = tensor.offset;
  for (size_t axis = 0; axis < tensor.sizes.size(); ++axis) {
    last += (tensor.sizes[axis] - 1) * tensor.strides[axis];
  }
  return {ByteCount(tensor.dtype, tensor.offset), ByteCount(tensor.dtype, last + 1)};
}

bool IsWhole(const ir::State& state, const ir::Tensor& tensor) {
  return IsContiguous(tensor.sizes, tensor.strides) &&
         std::cmp_equal(ByteCount(tensor.dtype, ElementCount(tensor.sizes)),
                        state.storages[*tensor.storage].size());
}

Collection Reference(const std::string& name) {
  Collection note{.kind = CollectionKind::kDict};
  Put(note, "of", name);
  return note;
}

// `views` are entries with distinct tensors in one storage.
void DescribeViews(const ir::State& state, std::vector<const ir::Entry*> views,
                   const LossHandler& on_loss, Collection& notes) {
  const auto tensor = [&](const ir::Entry* entry) -> auto& { return state.tensors[entry->tensor]; };
  const auto whole = std::ranges::find_if(
      views, [&](const ir::Entry* view) { return IsWhole(state, tensor(view)); });
  if (whole != views.end()) {
    for (const ir::Entry* view : views) {
      if (view != *whole) {
        const Shape& strides = tensor(view).strides;
        Collection note = Reference((*whole)->name);
        Put(note, "offset", tensor(view).offset);
        Put(note, "strides", ir::MakeList({strides.begin(), strides.end()}));
        Put(notes, view->name, std::move(note));
      }
    }
    return;
  }
  std::ranges::sort(views, {}, [&](const ir::Entry* view) { return Reach(tensor(view)); });
  for (size_t i = 1; i < views.size(); ++i) {
    if (Reach(tensor(views[i])).first < Reach(tensor(views[i - 1])).second) {
      on_loss(Format("the memory that {} and {} share", Quote(views[i - 1]->name),
                     Quote(views[i]->name)));
    }
  }
}

// Whether `view` lies within its storage, and has the elements of the tensor `copy`.
bool Agrees(const ir::State& state, ir::Tensor view, ir::TensorId copy) {
  // An expanded tensor, which only a PyTorch shard has, could fill all memory if it were compared.
  const ir::Tensor& stored = state.tensors[copy];
  if (view.dtype != stored.dtype || view.sizes != stored.sizes ||
      !IsContiguous(stored.sizes, stored.strides)) {
    return false;
  }
  ir::Module trial;
  view.storage = trial.state.storages.Add(state.storages[*view.storage]);
  const ir::TensorId id = trial.state.tensors.Add(std::move(view));
  try {
    ir::Verify(trial);
  } catch (const Error&) {
    return false;
  }
  const Array viewed = ToArray(trial.state, id);
  const Array copied = ToArray(state, copy);
  return SameBytes(viewed.data, copied.data);
}

void Join(ir::State& state, ir::Entry& entry, ir::TensorId original, const pt2::Json& note) {
  ir::Tensor view = state.tensors[original];
  const pt2::Json* strides = note.Find("strides");
  if (strides != nullptr) {
    view.dtype = state.tensors[entry.tensor].dtype;
    view.sizes = state.tensors[entry.tensor].sizes;
    view.offset = note["offset"].Int();
    view.strides.clear();
    for (const pt2::Json& stride : strides->Items()) {
      view.strides.push_back(stride.Int());
    }
  }
  if (Agrees(state, view, entry.tensor)) {
    entry.tensor = strides != nullptr ? state.tensors.Add(std::move(view)) : original;
  }
}

ir::State WithoutUnnamed(const ir::State& state) {
  ir::State kept;
  std::unordered_map<ir::StorageId, ir::StorageId> storages;
  std::unordered_map<ir::TensorId, ir::TensorId> tensors;
  for (const ir::Entry& entry : state.entries) {
    if (!tensors.contains(entry.tensor)) {
      ir::Tensor tensor = state.tensors[entry.tensor];
      if (!storages.contains(*tensor.storage)) {
        storages.emplace(*tensor.storage, kept.storages.Add(state.storages[*tensor.storage]));
      }
      tensor.storage = storages.at(*tensor.storage);
      tensors.emplace(entry.tensor, kept.tensors.Add(std::move(tensor)));
    }
    kept.entries.Add({entry.name, tensors.at(entry.tensor), entry.kind});
  }
  return kept;
}

}  // namespace

std::optional<std::string> DescribeSharing(const ir::State& state,
                                           std::span<const ir::Entry> entries,
                                           const LossHandler& on_loss) {
  Collection notes{.kind = CollectionKind::kDict};
  std::unordered_map<ir::TensorId, const ir::Entry*> first_names;
  std::map<ir::StorageId, std::vector<const ir::Entry*>> views;
  for (const ir::Entry& entry : entries) {
    const ir::Tensor& tensor = state.tensors[entry.tensor];
    if (const auto [first, added] = first_names.emplace(entry.tensor, &entry); !added) {
      Put(notes, entry.name, Reference(first->second->name));
    } else if (ElementCount(tensor.sizes) > 0) {
      views[*tensor.storage].push_back(&entry);
    }
  }
  for (auto& [storage, group] : views) {
    DescribeViews(state, std::move(group), on_loss, notes);
  }
  return notes.items.empty() ? std::nullopt : std::optional(JsonText(notes));
}

void RestoreSharing(ir::Module& module) {
  ir::Properties& metadata = module.notes.metadata;
  const auto found = std::ranges::find(metadata, kSharingKey, &ir::Properties::value_type::first);
  if (found == metadata.end()) {
    return;
  }
  std::unordered_map<std::string_view, ir::Entry*> entries;
  for (ir::Entry& entry : module.state.entries) {
    entries.emplace(entry.name, &entry);
  }
  WithContext(Format("the metadata under {}", Quote(kSharingKey)), [&] {
    const pt2::Json notes = pt2::Json::Parse(found->second);
    // A tie may be to a view, so views come first. Each entry is tried once.
    for (const bool views : {true, false}) {
      std::unordered_map<std::string_view, ir::Entry*> untried = entries;
      for (const pt2::Json& note : notes.Members()) {
        const auto original = entries.find(note["of"].String());
        if ((note.Find("strides") != nullptr) == views && original != entries.end() &&
            untried.erase(note.key()) > 0) {
          Join(module.state, *entries.at(note.key()), original->second->tensor, note);
        }
      }
    }
  });
  metadata.erase(found);
  module.state = WithoutUnnamed(module.state);
}

}  // namespace gconv::state_dict
