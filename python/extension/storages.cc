#include "storages.h"

#include <map>
#include <span>

#include <sys/mman.h>

#include "api/internals.h"
#include "archive/reader.h"
#include "base/dtype.h"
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
  if (mprotect(const_cast<std::byte*>(file.data()), file.size(), PROT_READ | PROT_WRITE) != 0) {
    return {};
  }
  std::multimap<uintptr_t, size_t> by_address;
  for (const auto& [position, storage] : storages) {
    by_address.emplace(Start(storage.bytes()), position);
  }
  Storages claimed;
  uintptr_t unclaimed = Start(file);
  for (const auto& [start, position] : by_address) {
    const Bytes bytes = storages.at(position).bytes();
    if (bytes.size() >= kSmallestMapped && start % kAlignment == 0 && start >= unclaimed &&
        End(bytes) <= End(file)) {
      claimed.emplace(position, storages.at(position));
      unclaimed = End(bytes);
    }
  }
  return claimed;
}

// Into one block, which takes far fewer page faults than a block for each.
Storages Decode(const Storages& storages) {
  std::map<size_t, size_t> offsets;
  std::vector<archive::Piece> pieces;
  size_t total = 0;
  for (const auto& [position, storage] : storages) {
    offsets[position] = total;
    total += (storage.size() + kAlignment - 1) / kAlignment * kAlignment;
    archive::AddPieces(position, storage.size(), pieces);
  }
  const Storage block = Storage::Build(total, [&](std::span<std::byte> target) {
    ParallelJobs(std::ssize(pieces), [&](int64_t job) {
      const auto& [position, number, size] = pieces[job];
      storages.at(position).ReadPiece(
          number, target.subspan(offsets.at(position) + number * kPieceSize, size));
    });
  });
  Storages decoded;
  for (const auto& [position, storage] : storages) {
    decoded.emplace(position, block.Slice(offsets.at(position), storage.size()));
  }
  return decoded;
}

Storages WritableStorages(const Module& module) {
  const auto& source = *Internals::Of(module);
  Storages raw;
  Storages encoded;
  for (size_t i = 0; i < source.module.state.storages.size(); ++i) {
    const Storage& storage = source.module.state.storages[static_cast<ir::StorageId>(i)];
    if (source.archive == nullptr || source.archive->layout().placements[i].in_place()) {
      raw.emplace(i, storage);
    } else if (storage.size() >= kSmallestMapped) {
      encoded.emplace(i, storage);
    }
  }
  Storages writable = InPlace(raw, source.file.bytes());
  writable.merge(Decode(encoded));
  return writable;
}

// A row-major tensor is read from the pieces that it lies in, though its storage has more.
Storage CopyElements(const ir::State& state, ir::TensorId id) {
  const ir::Tensor& tensor = state.tensors[id];
  if (!tensor.storage || ByteWidth(tensor.dtype) == 0 || ElementCount(tensor.sizes) == 0 ||
      !IsContiguous(tensor.sizes, tensor.strides)) {
    return Storage::Copy(ToArray(state, id).data.bytes());
  }
  const Storage& storage = state.storages[*tensor.storage];
  const size_t start = ByteCount(tensor.dtype, tensor.offset);
  const size_t size = ByteCount(tensor.dtype, ElementCount(tensor.sizes));
  const size_t from = start / kPieceSize * kPieceSize;
  const size_t to = std::min(archive::PieceCount(start + size) * kPieceSize, storage.size());
  Storage pieces = Storage::Build(to - from, [&](std::span<std::byte> target) {
    CopyStorage(storage, from / kPieceSize, target);
  });
  return pieces.size() == size ? pieces : Storage::Copy(pieces.bytes().subspan(start - from, size));
}

}  // namespace

std::vector<std::optional<NumpyBytes>> MapStorages(const Module& module) {
  const Storages writable = [&] {
    const nb::gil_scoped_release released;
    return WritableStorages(module);
  }();
  std::vector<std::optional<NumpyBytes>> arrays(
      Internals::Of(module)->module.state.storages.size());
  for (const auto& [position, storage] : writable) {
    arrays[position] = HandOver(storage);
  }
  return arrays;
}

void CopyStorage(const Storage& storage, size_t first_piece, std::span<std::byte> target) {
  ParallelJobs(static_cast<int64_t>(archive::PieceCount(target.size())), [&](int64_t job) {
    storage.ReadPiece(first_piece + job,
                      target.subspan(job * kPieceSize, archive::PieceSize(target.size(), job)));
  });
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
