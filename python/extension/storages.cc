#include "storages.h"

#include <algorithm>
#include <map>
#include <span>

#include <sys/mman.h>
#include <unistd.h>

#include "api/internals.h"
#include "archive/reader.h"
#include "base/parallel.h"
#include "interruptible.h"

namespace gconv::extension {
namespace {

// A smaller storage is quick to copy, and torch can then resize it.
constexpr size_t kSmallestMapped = size_t{64} << 10;
constexpr uintptr_t kAlignment = 64;
// MADV_POPULATE_WRITE, which is newer than the headers that the wheels are built with.
constexpr int kPopulateWrite = 23;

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
  for (const ir::Tensor& tensor : state.tensors) {
    if (!tensor.storage) {
      continue;
    }
    const size_t i = Index(*tensor.storage);
    const Storage& storage = state.storages[*tensor.storage];
    const bool in_file =
        source.archive ? source.archive->layout().placements[i].in_place() : !storage.on_demand();
    if (in_file && storage.size() >= kSmallestMapped) {
      raw.emplace(i, storage);
    }
  }
  return InPlace(raw, mapping.bytes());
}

// Advice is for whole pages, and the kernel may ignore it.
void Advise(std::span<std::byte> memory, int advice) {
  static const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t skipped = -Start(memory) % page;
  if (memory.size() >= skipped + page) {
    madvise(memory.data() + skipped, (memory.size() - skipped) / page * page, advice);
  }
}

Storage CopyElements(const ir::State& state, ir::TensorId id) {
  const Storage elements = ToArray(state, id).data;
  return Storage::Build(elements.size(),
                        [&](std::span<std::byte> copy) { elements.Read(0, copy); });
}

}  // namespace

NumpyBytes ToNumpy(const Storage& storage) {
  const Bytes bytes = storage.bytes();
  const nanobind::capsule owner(new Storage(storage),
                                [](void* held) noexcept { delete static_cast<Storage*>(held); });
  return {const_cast<std::byte*>(bytes.data()), {bytes.size()}, owner};
}

std::vector<std::optional<NumpyBytes>> MapStorages(const Module& module) {
  const Storages writable = [&] {
    const Interruptible interruptible;
    return MappedStorages(module);
  }();
  std::vector<std::optional<NumpyBytes>> arrays(
      Internals::Of(module)->module.state.storages.size());
  for (const auto& [position, storage] : writable) {
    arrays[position] = ToNumpy(storage);
  }
  return arrays;
}

void CopyStorages(const std::vector<std::pair<Storage, WritableBytes>>& pairs) {
  // Two threads that first touched one huge page together would each clear one.
  constexpr size_t kRunSize = 4 * kChunkSize;
  struct Run {
    const Storage* storage;
    size_t offset;
    std::span<std::byte> target;
  };
  std::vector<Run> runs;
  for (const auto& [storage, buffer] : pairs) {
    const std::span target = std::as_writable_bytes(std::span(buffer.data(), buffer.size()));
    if (target.size() != storage.size()) {
      Fail(ErrorCode::kInvalidInput, "{} bytes do not fill {}", storage.size(), target.size());
    }
    // Faulting fresh memory in 4 KiB at a time would take several times as long as the copy.
    if (target.size() >= 2 * kChunkSize) {
      Advise(target, MADV_HUGEPAGE);
    }
    for (size_t at = 0; at < target.size(); at += kRunSize) {
      runs.push_back({&storage, at, target.subspan(at, std::min(kRunSize, target.size() - at))});
    }
  }
  const Interruptible interruptible;
  ParallelJobs(std::ssize(runs), [&](int64_t job) {
    const auto& [storage, offset, target] = runs[job];
    Advise(target, kPopulateWrite);
    storage->Read(offset, target);
  });
}

std::tuple<int, Shape, NumpyBytes> ReadEntry(const Module& module, size_t position) {
  const ir::State& state = Internals::Of(module)->module.state;
  const ir::TensorId id = state.entries[static_cast<ir::EntryId>(position)].tensor;
  const Storage elements = [&] {
    const Interruptible interruptible;
    return CopyElements(state, id);
  }();
  return {static_cast<int>(state.tensors[id].dtype), state.tensors[id].sizes, ToNumpy(elements)};
}

}  // namespace gconv::extension
