#include "archive/placement.h"

#include "archive/header.h"
#include "base/error.h"

namespace gconv::archive {
namespace {

void CheckDuplicate(const Placement& placement, std::span<const Placement> earlier) {
  const uint32_t original = *placement.same_as;
  if (original >= earlier.size() || earlier[original].same_as ||
      earlier[original].size != placement.size) {
    Fail(ErrorCode::kBadFile, "it repeats storage {}, which is no earlier original of {} bytes",
         original, placement.size);
  }
  if (placement.offset != 0 || !placement.hashes.empty() || !placement.ends.empty() ||
      placement.base) {
    Fail(ErrorCode::kBadFile, "it repeats storage {}, yet has bytes of its own", original);
  }
}

void CheckChunks(const Placement& placement) {
  const uint64_t count = ChunkCount(placement.size);
  const size_t ends = placement.ends.size();
  if (placement.hashes.size() != count || (ends != 0 && ends != count)) {
    Fail(ErrorCode::kBadFile, "its {} bytes make {} chunks, but it has {} hashes and {} ends",
         placement.size, count, placement.hashes.size(), ends);
  }
  // An end that goes backwards makes a size that is far too large.
  for (size_t i = 0; i < ends; ++i) {
    const StoredChunk chunk = placement.chunk(i);
    if (chunk.stored_size > chunk.size || (chunk.unchanged() && !placement.base)) {
      Fail(ErrorCode::kBadFile, "chunk {} cannot give {} bytes from {}", i, chunk.size,
           chunk.stored_size);
    }
  }
}

void CheckRoom(const Placement& placement, uint64_t free_from, uint64_t free_to) {
  if (placement.offset % kAlignment != 0) {
    Fail(ErrorCode::kBadFile, "its offset, {}, is not a multiple of {}", placement.offset,
         kAlignment);
  }
  if (placement.offset < free_from || placement.offset > free_to ||
      placement.stored_size() > free_to - placement.offset) {
    Fail(ErrorCode::kBadFile, "it takes bytes {}..{}, but only {}..{} are free", placement.offset,
         placement.offset + placement.stored_size(), free_from, free_to);
  }
}

}  // namespace

uint64_t Placement::stored_size() const {
  if (same_as) {
    return 0;
  }
  return ends.empty() ? size : ends.back();
}

StoredChunk Placement::chunk(size_t number) const {
  const size_t decoded = ChunkSize(size, number);
  if (ends.empty()) {
    return {offset + number * kChunkSize, decoded, decoded, hashes[number]};
  }
  const uint64_t start = number == 0 ? 0 : ends[number - 1];
  return {offset + start, ends[number] - start, decoded, hashes[number]};
}

void CheckPlacements(std::span<const Placement> placements, uint64_t index_offset, bool has_base) {
  uint64_t free_from = kHeaderSize;
  for (size_t i = 0; i < placements.size(); ++i) {
    const Placement& placement = placements[i];
    const auto check = [&] {
      if (placement.same_as) {
        CheckDuplicate(placement, placements.first(i));
        return;
      }
      if (placement.base && !has_base) {
        Fail(ErrorCode::kBadFile, "it refers to a base, and the archive names none");
      }
      CheckChunks(placement);
      CheckRoom(placement, free_from, index_offset);
      free_from = placement.offset + placement.stored_size();
    };
    WithContext([&] { return Format("storage {}", i); }, check);
  }
}

}  // namespace gconv::archive
