#include "archive/reader.h"

#include <algorithm>
#include <array>
#include <utility>

#include "archive/codec.h"
#include "archive/content_id.h"
#include "archive/frames.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/parallel.h"
#include "base/profiler.h"
#include "base/ranges.h"
#include "base/text.h"
#include "ir/verify.h"

namespace gconv::archive {
namespace {

Header ReadHeader(const Storage& file) {
  return DecodeHeader(Prefix(file, kHeaderSize).bytes(), file.size());
}

Storage ReadIndex(const Storage& file, const Header& header) {
  Storage stored = file.Slice(header.index_offset, header.index_size);
  if (Hash(stored.bytes()) != header.index_hash) {
    Fail(ErrorCode::kBadFile, "the index is damaged: its hash does not match. Fetch a new copy.");
  }
  if (header.decoded_index_size == 0) {
    return stored;
  }
  const auto fail = [&] {
    Fail(ErrorCode::kBadFile, "the index is malformed: its {} bytes do not give {}", stored.size(),
         header.decoded_index_size);
  };
  if (header.decoded_index_size > std::min(kLargestIndex, kHighestIndexRatio * stored.size())) {
    fail();
  }
  return Storage::Build(header.decoded_index_size, [&](std::span<std::byte> target) {
    if (DecodeFrame(stored.bytes(), target) != stored.size()) {
      fail();
    }
  });
}

void CheckReference(const BaseReference& base) {
  if (!IsBareFileName(base.file_name)) {
    Fail(ErrorCode::kBadFile, "its base is called {}, which is not a bare file name",
         Quote(base.file_name));
  }
  if (base.content_id.size() != kContentIdSize ||
      base.content_id.find_first_not_of("0123456789abcdef") != std::string::npos) {
    Fail(ErrorCode::kBadFile, "its base has {} for a content id", Quote(base.content_id));
  }
}

// Has the bytes of `original`, and an identity of its own.
Storage Duplicate(const Storage& original) {
  return Storage::Lazy(
      original.size(), [original] { return original; },
      [original](size_t offset, std::span<std::byte> target) { original.Read(offset, target); });
}

std::span<std::byte> ThreadScratch(size_t size) {
  thread_local const auto scratch =
      std::make_unique_for_overwrite<std::array<std::byte, kChunkSize>>();
  return std::span(*scratch).first(size);
}

}  // namespace

Archive Reader::Open(std::shared_ptr<const Source> source, std::vector<uint64_t> dependents) {
  const ProfileSpan span("archive", "open");
  const auto reader = std::make_shared<Reader>();
  const Storage file = source->contents();
  const Header header = ReadHeader(file);
  auto [module, layout, extended] = DecodeIndex(ReadIndex(file, header).bytes());
  if (layout.base) {
    CheckReference(*layout.base);
  }
  CheckPlacements(layout.placements, header.index_offset, layout.base.has_value());
  if (header.reserved != 0) {
    extended.emplace("the header");
  }

  reader->source_ = std::move(source);
  reader->lineage_ = std::move(dependents);
  reader->lineage_.push_back(header.index_hash);
  reader->header_ = header;
  reader->layout_ = std::move(layout);
  reader->extended_ = std::move(extended);
  auto& storages = module.state.storages;
  for (const Placement& placement : reader->layout_.placements) {
    storages.Add(placement.same_as ? Duplicate(storages[ir::StorageId{*placement.same_as}])
                                   : LazyStorage(reader, storages.size()));
  }
  ir::Verify(module);
  reader->FindOwners(module);
  return {std::move(module), reader};
}

Storage Reader::LazyStorage(const std::shared_ptr<const Reader>& reader, size_t storage) {
  return Storage::Lazy(
      reader->layout_.placements[storage].size,
      [reader, storage] { return reader->ReadStorage(storage); },
      [reader, storage](size_t offset, std::span<std::byte> target) {
        reader->ReadRange(storage, offset, target);
      });
}

void Reader::FindOwners(const ir::Module& module) {
  const ir::State& state = module.state;
  owners_.resize(state.storages.size());
  const auto own = [&](ir::StorageId id, const Owner& owner) {
    owners_[layout_.placements[Index(id)].same_as.value_or(Index(id))].push_back(owner);
  };
  const auto add = [&](ir::TensorId id, const Owner& owner) {
    const ir::Tensor& tensor = state.tensors[id];
    if (tensor.storage) {
      own(*tensor.storage, owner);
      return;
    }
    for (const ir::TensorId part : {tensor.sparse->values, tensor.sparse->indices}) {
      own(*state.tensors[part].storage, owner);
    }
  };
  for (const ir::Entry& entry : state.entries) {
    add(entry.tensor, {"tensor", entry.name});
  }
  for (const ir::Example& example : module.examples) {
    for (const auto& [name, tensor] : example.inputs) {
      add(tensor, {"example input", name});
    }
    for (const auto& [name, tensor] : example.outputs) {
      add(tensor, {"example output", name});
    }
  }
  for (const ir::Kernel& kernel : module.kernels) {
    own(kernel.code, {"kernel", kernel.key});
  }
  for (const ir::File& file : module.files) {
    own(file.contents, {"file", file.name});
  }
}

std::string Reader::Describe(size_t storage) const {
  const auto names = MapTo<std::string>(owners_[storage], [&](const Owner& owner) {
    return Format("{} {}", owner.kind, Quote(owner.name));
  });
  return Format("{} (stored from byte {})",
                names.empty() ? "an unnamed tensor" : Join(names, " and "),
                layout_.placements[storage].offset);
}

void Reader::FailDamaged(std::string_view parts) const {
  if (const InputFile* file = source_->file()) {
    file->CheckUnchanged();
  }
  Fail(ErrorCode::kBadFile, "{}: the file is damaged in {}. Fetch a new copy.",
       Escape(source_->name()), parts);
}

const Base* Reader::base() const {
  if (!layout_.base) {
    return nullptr;
  }
  const std::scoped_lock lock(base_mutex_);
  if (!base_ && !base_error_) {
    try {
      base_ = FindBase(*layout_.base, *source_, lineage_);
    } catch (const Error&) {
      base_error_ = std::current_exception();
    }
  }
  if (base_error_) {
    std::rethrow_exception(base_error_);
  }
  return &*base_;
}

std::vector<const Reader*> Reader::Bases() const {
  std::vector<const Reader*> readers;
  for (const Base* next = base(); next != nullptr; next = next->reader->base()) {
    readers.push_back(next->reader.get());
  }
  return readers;
}

// Every storage asks for the base, so that whether a missing one is noticed does not depend on
// which tensors happened to change.
Storage Reader::Counterpart(size_t storage) const {
  const Base* found = base();
  const std::optional<uint32_t> number = layout_.placements[storage].base;
  if (!number) {
    return {};
  }
  if (*number >= found->storages.size()) {
    FailDamaged(Describe(storage));
  }
  return found->storages[*number];
}

bool Reader::ReadStored(const StoredChunk& chunk, std::span<std::byte> target) const {
  source_->contents().Read(chunk.offset, target);
  return Hash(target) == chunk.hash;
}

void Reader::ReadChunk(size_t storage, size_t number, std::span<std::byte> target) const {
  const StoredChunk chunk = layout_.placements[storage].chunk(number);
  const Storage counterpart = Counterpart(storage);
  // The base comes first, so that a chain of any length needs no more memory than one link.
  const bool has_base = !chunk.raw() && ChunkSize(counterpart.size(), number) == chunk.size;
  if (has_base) {
    counterpart.ReadChunk(number, target);
  }
  bool sound = has_base;
  if (chunk.raw()) {
    sound = ReadStored(chunk, target);
  } else if (!chunk.unchanged()) {
    const std::span<std::byte> stored = ThreadScratch(chunk.stored_size);
    sound = ReadStored(chunk, stored) && Decompress(stored, has_base, target);
  }
  if (!sound) {
    FailDamaged(Describe(storage));
  }
}

void Reader::ReadRange(size_t storage, size_t offset, std::span<std::byte> target) const {
  const size_t first = offset / kChunkSize;
  const size_t end = offset + target.size();
  const auto count = static_cast<int64_t>(target.empty() ? 0 : ChunkCount(end) - first);
  ParallelJobs(count, [&](int64_t job) {
    const size_t number = first + job;
    const size_t start = number * kChunkSize;
    const size_t size = ChunkSize(layout_.placements[storage].size, number);
    const size_t from = std::max(start, offset);
    const std::span<std::byte> part =
        target.subspan(from - offset, std::min(start + size, end) - from);
    if (part.size() == size) {
      ReadChunk(storage, number, part);
      return;
    }
    const auto whole = std::make_unique_for_overwrite<std::array<std::byte, kChunkSize>>();
    ReadChunk(storage, number, std::span(*whole).first(size));
    std::copy_n(whole->data() + (from - start), part.size(), part.data());
  });
}

Storage Reader::ReadStorage(size_t storage) const {
  const ProfileSpan span("archive", "check storage");
  const Placement& placement = layout_.placements[storage];
  const auto count = static_cast<int64_t>(placement.hashes.size());
  Storage counterpart = Counterpart(storage);
  if (placement.stored_size() == 0 && counterpart.size() == placement.size) {
    return counterpart;
  }
  const Storage file = source_->contents();
  if (!placement.in_place() || file.on_demand()) {
    return Storage::Build(placement.size,
                          [&](std::span<std::byte> target) { ReadRange(storage, 0, target); });
  }
  Storage stored = file.Slice(placement.offset, placement.size);
  const Bytes bytes = stored.bytes();
  ParallelFor(count, 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const StoredChunk chunk = placement.chunk(i);
      if (Hash(bytes.subspan(i * kChunkSize, chunk.size)) != chunk.hash) {
        FailDamaged(Describe(storage));
      }
    }
  });
  return stored;
}

std::optional<BaseReference> BaseNamedBy(const Source& source) {
  const Storage file = source.contents();
  std::optional<BaseReference> base =
      DecodeBaseReference(ReadIndex(file, ReadHeader(file)).bytes());
  if (base) {
    CheckReference(*base);
  }
  return base;
}

bool Recognizes(Bytes file) {
  return ResemblesMagic(file);
}

Archive Open(std::shared_ptr<const Source> source) {
  return Reader::Open(std::move(source), {});
}

ir::Module Read(const Storage& file, const std::filesystem::path& path) {
  return Open(LocalSource(file, path)).module;
}

}  // namespace gconv::archive
