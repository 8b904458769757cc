#include "archive/write_storages.h"

#include <array>
#include <deque>
#include <map>
#include <ranges>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "archive/codec.h"
#include "archive/content_id.h"
#include "archive/duplicates.h"
#include "archive/header.h"
#include "archive/reader.h"
#include "base/hash.h"
#include "base/ranges.h"

namespace gconv::archive {
namespace {

// A large raw storage starts on a page, so that it can be mapped by itself.
constexpr uint64_t kLargeStorage = uint64_t{64} << 10;
constexpr uint64_t kPageSize = 4096;

// How one storage is to be stored.
struct Plan {
  Storage bytes;
  DType dtype = DType::kUndefined;  // That of the first tensor that views it.
  std::optional<uint32_t> same_as;
  std::optional<uint32_t> base;  // The number of `counterpart` among the base's storages.
  Storage counterpart;
  bool unchanged = false;
};

// Pairs each storage with the base's storage of a tensor of the same name. Tensors whose names are
// new get, in order, those of their dtype and shape whose names are gone.
void MatchByNameOrShape(const ir::State& state, const ir::Module& base, std::vector<Plan>& plans) {
  std::unordered_map<ir::StorageId, uint32_t> numbers;
  for (const ir::StorageId id : ContentStorages(base)) {
    numbers.emplace(id, static_cast<uint32_t>(numbers.size()));
  }
  std::unordered_set<std::string_view> names;
  for (const ir::Entry& entry : state.entries) {
    names.insert(entry.name);
  }
  std::unordered_map<std::string_view, std::optional<ir::StorageId>> by_name;
  std::map<std::pair<DType, Shape>, std::deque<std::optional<ir::StorageId>>> by_shape;
  for (const ir::Entry& entry : base.state.entries) {
    const ir::Tensor& tensor = base.state.tensors[entry.tensor];
    by_name.emplace(entry.name, tensor.storage);
    if (!names.contains(entry.name)) {
      by_shape[{tensor.dtype, tensor.sizes}].push_back(tensor.storage);
    }
  }
  for (const ir::Entry& entry : state.entries) {
    const ir::Tensor& ours = state.tensors[entry.tensor];
    std::optional<ir::StorageId> theirs;
    if (const auto named = by_name.find(entry.name); named != by_name.end()) {
      theirs = named->second;
    } else if (auto& alike = by_shape[{ours.dtype, ours.sizes}]; !alike.empty()) {
      theirs = alike.front();
      alike.pop_front();
    }
    if (ours.storage && theirs && !plans[Index(*ours.storage)].base) {
      plans[Index(*ours.storage)].base = numbers.at(*theirs);
      plans[Index(*ours.storage)].counterpart = base.state.storages[*theirs];
    }
  }
}

// Finds the storages that the base, whatever it calls them, or an earlier storage has already.
void MatchByContent(std::vector<Storage> storages, std::vector<Plan>& plans) {
  const size_t in_base = storages.size();
  for (const Plan& plan : plans) {
    storages.push_back(plan.bytes);
  }
  const std::vector<size_t> originals = FindOriginals(storages);
  for (size_t i = 0; i < plans.size(); ++i) {
    const size_t original = originals[in_base + i];
    if (plans[i].bytes.size() == 0) {
      continue;
    }
    if (original < in_base) {
      plans[i].base = static_cast<uint32_t>(original);
      plans[i].unchanged = true;
    } else if (original != in_base + i) {
      plans[i].same_as = static_cast<uint32_t>(original - in_base);
    }
  }
}

std::vector<Plan> MakePlans(const ir::State& state, const Archive* base) {
  auto plans = MapTo<Plan>(state.storages, [&](const Storage& storage) { return Plan{storage}; });
  for (const ir::Tensor& tensor : std::views::reverse(state.tensors)) {
    if (tensor.storage) {
      plans[Index(*tensor.storage)].dtype = tensor.dtype;
    }
  }
  if (base != nullptr) {
    MatchByNameOrShape(state, base->module, plans);
  }
  MatchByContent(base != nullptr ? Base(*base).storages : std::vector<Storage>(), plans);
  return plans;
}

// Leaves the stored bytes at the start of `buffer`, and returns how many there are.
size_t EncodeChunk(const Plan& plan, size_t number, bool compress, std::span<std::byte> buffer) {
  if (plan.unchanged || buffer.empty()) {
    return 0;
  }
  plan.bytes.ReadChunk(number, buffer);
  if (ChunkSize(plan.counterpart.size(), number) != buffer.size()) {
    return compress || plan.base ? Compress(buffer, plan.dtype) : buffer.size();
  }
  thread_local std::vector<std::byte> before;
  before.resize(buffer.size());
  plan.counterpart.ReadChunk(number, before);
  return AsText(before) == AsText(buffer) ? 0 : Compress(buffer, plan.dtype, before);
}

void PadTo(uint64_t alignment, OutputFile& file) {
  static constexpr std::array<std::byte, kPageSize> kZeros = {};
  file.Append(Bytes(kZeros).first((alignment - file.size() % alignment) % alignment));
}

void AppendChunk(const Chunk& chunk, Bytes stored, uint64_t hash, Placement& placement,
                 OutputFile& file) {
  if (chunk.number == 0) {
    const bool large = placement.size >= kLargeStorage && stored.size() == chunk.size;
    PadTo(large ? kPageSize : kAlignment, file);
    placement.offset = file.size();
  }
  if (chunk.size != 0) {
    file.Append(stored);
    placement.hashes.push_back(stored.empty() ? 0 : hash);
    placement.ends.push_back(file.size() - placement.offset);
  }
}

}  // namespace

WrittenStorages WriteStorages(const ir::State& state, bool compress, const Archive* base,
                              OutputFile& file) {
  const std::vector<Plan> plans = MakePlans(state, base);
  std::vector<Placement> placements;
  std::vector<Chunk> chunks;
  for (size_t i = 0; i < plans.size(); ++i) {
    const Plan& plan = plans[i];
    placements.push_back({.size = plan.bytes.size(), .same_as = plan.same_as});
    if (plan.bytes.size() == 0) {
      chunks.push_back({i, 0, 0});  // This gives it an offset.
    } else if (!plan.same_as) {
      AddChunks(i, plan.bytes.size(), chunks);
    }
  }

  std::vector<std::pair<size_t, uint64_t>> sizes_and_hashes(chunks.size());
  const auto encode = [&](size_t position, std::span<std::byte> buffer) {
    const Chunk& chunk = chunks[position];
    const size_t size = EncodeChunk(plans[chunk.storage], chunk.number, compress, buffer);
    sizes_and_hashes[position] = {size, Hash(buffer.first(size))};
  };
  bool is_sparse = false;
  const auto append = [&](size_t position, std::span<std::byte> buffer) {
    const Chunk& chunk = chunks[position];
    const auto [size, hash] = sizes_and_hashes[position];
    is_sparse = is_sparse || (size < chunk.size && IsSparse(buffer.first(size)));
    AppendChunk(chunk, buffer.first(size), hash, placements[chunk.storage], file);
  };
  ForEachChunkInOrder(chunks, encode, append);
  PadTo(kAlignment, file);

  for (size_t i = 0; i < plans.size(); ++i) {
    if (placements[i].stored_size() == placements[i].size) {
      placements[i].ends.clear();
    } else if (!plans[i].same_as) {
      placements[i].base = plans[i].base;
    }
  }
  return {std::move(placements), is_sparse};
}

}  // namespace gconv::archive
