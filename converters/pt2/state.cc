#include "converters/pt2/state.h"

#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/ranges.h"
#include "base/text.h"
#include "converters/pt2/types.h"

namespace gconv::pt2 {
namespace {

using ir::EntryKind;

Shape ReadFixedSizes(const Json& sizes) {
  return MapTo<int64_t>(sizes.Items(), [&](const Json& size) { return size["as_int"].Int(); });
}

ir::Tensor ReadTensor(const Json& meta, ir::StorageId storage) {
  const ir::Type type = ReadTensorType(meta);
  if (type.kind != ir::TypeKind::kTensor) {
    Fail(ErrorCode::kUnsupported, "it is sparse, and gconv reads only dense tensors");
  }
  return {.dtype = type.dtype,
          .sizes = ReadFixedSizes(meta["sizes"]),
          .strides = ReadFixedSizes(meta["strides"]),
          .offset = meta["storage_offset"]["as_int"].Int(),
          .storage = storage,
          .requires_grad = meta["requires_grad"].Bool(),
          .device = type.device};
}

class StateReader {
 public:
  StateReader(const Archive& archive, const Json& program) : archive_(archive) {
    for (const Json& spec : program["graph_module"]["signature"]["input_specs"].Items()) {
      if (const Json* buffer = spec.Find("buffer")) {
        buffer_kinds_.emplace(
            (*buffer)["buffer_name"].String(),
            (*buffer)["persistent"].Bool() ? EntryKind::kBuffer : EntryKind::kNonPersistentBuffer);
      }
    }
  }

  ir::State Run() && {
    ReadFolder("weights", EntryKind::kBuffer);
    ReadFolder("constants", EntryKind::kAttribute);
    return std::move(state_);
  }

 private:
  void ReadFolder(std::string_view folder, EntryKind usual_kind) {
    const std::string name = Format("data/{0}/{1}_{0}_config.json", folder, archive_.model_name());
    const Storage text = archive_.Open(name);
    const Json config =
        WithContext(Escape(name), [&] { return Json::Parse(AsText(text.bytes())); });
    for (const Json& payload : config["config"].Members()) {
      WithContext([&] { return Quote(payload.key()); },
                  [&] { ReadEntry(folder, payload, usual_kind); });
    }
  }

  void ReadEntry(std::string_view folder, const Json& payload, EntryKind kind) {
    if (payload["use_pickle"].Bool()) {
      Fail(ErrorCode::kUnsupported,
           "it is stored as a pickle, which gconv never loads. Export the model with plain tensors "
           "in place of tensor subclasses and custom objects");
    }
    if (const auto buffer = buffer_kinds_.find(payload.key()); buffer != buffer_kinds_.end()) {
      kind = buffer->second;
    } else if (kind == EntryKind::kBuffer && payload["is_param"].Bool()) {
      kind = EntryKind::kParameter;
    }
    const std::string file = Format("data/{}/{}", folder, payload["path_name"].String());
    ir::Tensor tensor = ReadTensor(payload["tensor_meta"], OpenStorage(file));
    state_.entries.Add({payload.key(), AddTensor(std::move(tensor), kind), kind});
  }

  ir::StorageId OpenStorage(const std::string& file) {
    const auto [storage, added] = storages_.try_emplace(file);
    if (added) {
      storage->second = state_.storages.Add(archive_.Open(file));
    }
    return storage->second;
  }

  // The archive does not record ties, so equal views of one storage are taken to be one tensor.
  ir::TensorId AddTensor(ir::Tensor tensor, EntryKind kind) {
    if (state_.storages[*tensor.storage].size() == 0) {
      if (CheckedElementCount(tensor.sizes).value_or(0) > 0) {
        Fail(ErrorCode::kUnsupported,
             "it was saved without its data. Export the model with real tensors, not fake or meta");
      }
      // Torch gives unrelated empty tensors one file.
      return state_.tensors.Add(std::move(tensor));
    }
    const auto [view, added] =
        views_.try_emplace({*tensor.storage, tensor.dtype, tensor.sizes, tensor.strides,
                            tensor.offset, tensor.requires_grad, kind == EntryKind::kParameter});
    if (added) {
      view->second = state_.tensors.Add(std::move(tensor));
    }
    return view->second;
  }

  using View = std::tuple<ir::StorageId, DType, Shape, Shape, int64_t, bool, bool>;

  const Archive& archive_;
  ir::State state_;
  std::unordered_map<std::string_view, EntryKind> buffer_kinds_;
  std::unordered_map<std::string, ir::StorageId> storages_;
  std::map<View, ir::TensorId> views_;
};

}  // namespace

ir::State ReadState(const Archive& archive, const Json& program) {
  return StateReader(archive, program).Run();
}

}  // namespace gconv::pt2
