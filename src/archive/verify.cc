#include <atomic>
#include <string>
#include <vector>

#include "archive/archive.h"
#include "archive/content_id.h"
#include "archive/reader.h"
#include "base/error.h"
#include "base/text.h"

namespace gconv::archive {
namespace {

// Those whose stored bytes do not match their hashes. This decodes nothing, and needs no base.
std::vector<std::string> DamagedStorages(const Reader& reader) {
  const std::vector<Placement>& placements = reader.layout().placements;
  std::vector<Chunk> chunks;
  for (size_t i = 0; i < placements.size(); ++i) {
    AddChunks(i, placements[i].stored_size() != 0 ? placements[i].size : 0, chunks);
  }
  std::vector<std::atomic<bool>> damaged(placements.size());
  ForEachChunk(chunks, [&](size_t position, std::span<std::byte> buffer) {
    const Chunk& chunk = chunks[position];
    const StoredChunk place = placements[chunk.storage].chunk(chunk.number);
    if (!place.unchanged() && !reader.ReadStored(place, buffer.first(place.stored_size))) {
      damaged[chunk.storage] = true;
    }
  });
  std::vector<std::string> parts;
  for (size_t i = 0; i < placements.size(); ++i) {
    if (damaged[i]) {
      parts.push_back(reader.Describe(i));
    }
  }
  return parts;
}

// The position of the first byte that is padding and is not zero.
std::optional<uint64_t> FindDamagedPadding(const Reader& reader) {
  std::vector<std::pair<uint64_t, uint64_t>> gaps;
  uint64_t free_from = kHeaderSize;
  for (const Placement& placement : reader.layout().placements) {
    if (!placement.same_as) {
      gaps.emplace_back(free_from, placement.offset);
      free_from = placement.offset + placement.stored_size();
    }
  }
  gaps.emplace_back(free_from, reader.header().index_offset);
  for (const auto& [begin, end] : gaps) {
    const Storage gap = reader.source()->contents().Slice(begin, end - begin);
    const size_t found = AsText(gap.bytes()).find_first_not_of('\0');
    if (found != std::string_view::npos) {
      return begin + found;
    }
  }
  return std::nullopt;
}

// Throws if there are damaged `parts`, or the padding is one.
void ReportDamage(const Reader& reader, std::vector<std::string> parts) {
  if (const std::optional<uint64_t> position = FindDamagedPadding(reader)) {
    parts.push_back(Format("the padding at byte {}", *position));
  }
  if (!parts.empty()) {
    reader.FailDamaged(Join(parts, ", "));
  }
}

// Reads the storages that the content id leaves out.
void ReadExtras(const ir::Module& module) {
  const std::vector<Storage> storages(module.state.storages.begin(), module.state.storages.end());
  std::vector<bool> covered(storages.size());
  for (const ir::StorageId id : ContentStorages(module)) {
    covered[Index(id)] = true;
  }
  std::vector<Chunk> chunks;
  for (size_t i = 0; i < storages.size(); ++i) {
    AddChunks(i, covered[i] ? 0 : storages[i].size(), chunks);
  }
  ForEachChunk(chunks, [&](size_t position, std::span<std::byte> buffer) {
    storages[chunks[position].storage].ReadChunk(chunks[position].number, buffer);
  });
}

}  // namespace

// A sound archive is read once. Only a failure calls for a second pass, to name all the damage.
std::string Verify(const Archive& archive) {
  const Reader& reader = *archive.reader;
  std::string id;
  try {
    for (const Reader* base : reader.Bases()) {
      WithContext(Format("the base of {}", Escape(reader.source()->name())),
                  [&] { ReportDamage(*base, DamagedStorages(*base)); });
    }
    id = ContentId(archive.module);
    ReadExtras(archive.module);
  } catch (const Error&) {
    ReportDamage(reader, DamagedStorages(reader));
    throw;
  }
  ReportDamage(reader, {});
  return id;
}

}  // namespace gconv::archive
