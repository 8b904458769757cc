#include "storages.h"

#include <map>
#include <span>

#include "api/internals.h"
#include "archive/reader.h"
#include "base/parallel.h"

namespace gconv::extension {
namespace {

namespace nb = nanobind;

// A smaller storage is quick to copy, and torch can then resize it.
constexpr size_t kSmallestMapped = size_t{64} << 10;
constexpr uintptr_t kAlignment = 64;

// Storages, by their positions in the state.
using Storages = std::map<size_t, Storage>;

uintptr_t Start(Bytes bytes) {
  return reinterpret_cast<uintptr_t>(bytes.data());
}

uintptr_t End(Bytes bytes) {
  return Start(bytes) + bytes.size();
}

// Checks the storages, and returns those that have a range of `file` to themselves.
Storages InPlace(const Storages& storages, Bytes file) {
  const std::vector<Storages::value_type> jobs(storages.begin(), storages.end());
  ParallelJobs(std::ssize(jobs), [&](int64_t job) { jobs[job].second.bytes(); });
  std::multimap<uintptr_t, size_t> by_address;
  for (const auto& [position, storage] : storages) {
    by_address.emplace(Start(storage.bytes()), position);
  }
  Storages claimed;
  uintptr_t unclaimed = Start(file);
  for (const auto& [start, position] : by_address) {
    const Bytes bytes = storages.at(position).bytes();
    if (start % kAlignment == 0 && start >= unclaimed && End(bytes) <= End(file)) {
      claimed.emplace(position, storages.at(position));
      unclaimed = End(bytes);
    }
  }
  return claimed;
}

// Reads the file a second time, from a mapping, and returns the storages that lie in that.
Storages MappedStorages(const Module& module) {
  const auto& source = *Internals::Of(module);
  if (source.input == nullptr) {
    return {};
  }
  const Storage mapping = source.input->Map();
  const ir::State state = source.format->read(mapping, source.path).state;
  source.input->CheckUnchanged();
  Storages raw;
  for (size_t i = 0; i < state.storages.size(); ++i) {
    const Storage& storage = state.storages[static_cast<ir::StorageId>(i)];
    const bool in_file =
        source.archive ? source.archive->layout().placements[i].in_place() : !storage.on_demand();
    if (in_file && storage.size() >= kSmallestMapped) {
      raw.emplace(i, storage);
    }
  }
  return InPlace(raw, mapping.bytes());
}

Storage CopyElements(const ir::State& state, ir::TensorId id) {
  const Storage elements = ToArray(state, id).data;
  return Storage::Build(elements.size(),
                        [&](std::span<std::byte> copy) { elements.Read(0, copy); });
}

}  // namespace

std::vector<std::optional<NumpyBytes>> MapStorages(const Module& module) {
  const Storages writable = [&] {
    const nb::gil_scoped_release released;
    return MappedStorages(module);
  }();
  std::vector<std::optional<NumpyBytes>> arrays(
      Internals::Of(module)->module.state.storages.size());
  for (const auto& [position, storage] : writable) {
    arrays[position] = HandOver(storage);
  }
  return arrays;
}

void CopyStorage(const Storage& storage, size_t first_piece, std::span<std::byte> target) {
  storage.Read(first_piece * kPieceSize, target);
}

std::tuple<int, Shape, NumpyBytes> ReadEntry(const Module& module, size_t position) {
  const ir::State& state = Internals::Of(module)->module.state;
  const ir::TensorId id = state.entries[static_cast<ir::EntryId>(position)].tensor;
  const Storage elements = [&] {
    const nb::gil_scoped_release released;
    return CopyElements(state, id);
  }();
  return {static_cast<int>(state.tensors[id].dtype), state.tensors[id].sizes, HandOver(elements)};
}

}  // namespace gconv::extension
