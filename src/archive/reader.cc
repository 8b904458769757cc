#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "archive/archive.h"
#include "archive/header.h"
#include "archive/index.h"
#include "archive/storages.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/trace.h"
#include "ir/verify.h"

namespace gconv::archive {
namespace {

// Something with a name that a storage holds the bytes of.
struct Owner {
  std::string_view kind;
  std::string name;
};

// What the lazy storages of one open archive share.
struct Source {
  Storage file;
  std::filesystem::path path;
  uint64_t index_offset = 0;
  std::vector<Placement> placements;
  std::vector<std::vector<Owner>> owners;  // By storage.
};

struct OpenArchive {
  ir::Module module;
  std::shared_ptr<const Source> source;
};

std::vector<std::vector<Owner>> FindOwners(const ir::Module& module) {
  const ir::State& state = module.state;
  std::vector<std::vector<Owner>> owners(state.storages.size());
  const auto add = [&](ir::TensorId id, const Owner& owner) {
    const ir::Tensor& tensor = state.tensors[id];
    if (tensor.storage) {
      owners[Index(*tensor.storage)].push_back(owner);
      return;
    }
    for (const ir::TensorId part : {tensor.sparse->values, tensor.sparse->indices}) {
      owners[Index(*state.tensors[part].storage)].push_back(owner);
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
    owners[Index(kernel.code)].push_back({"kernel", kernel.key});
  }
  return owners;
}

std::string DescribeStorage(const Source& source, size_t storage) {
  std::vector<std::string> names;
  for (const Owner& owner : source.owners[storage]) {
    names.push_back(Format("{} {}", owner.kind, Quote(owner.name)));
  }
  return Format("{} (stored from byte {})",
                names.empty() ? "an unnamed tensor" : Join(names, " and "),
                source.placements[storage].offset);
}

[[noreturn]] void FailDamaged(const Source& source, std::string_view parts) {
  Fail(ErrorCode::kBadFile, "{}: the file is damaged in {}. Fetch a new copy.",
       Escape(source.path.string()), parts);
}

Storage LazyStorage(const std::shared_ptr<const Source>& source, size_t storage) {
  const auto read_whole = [source, storage] {
    const TraceSpan span("archive", "check storage");
    const std::optional<Storage> bytes = ReadStorage(source->file, source->placements[storage]);
    if (!bytes) {
      FailDamaged(*source, DescribeStorage(*source, storage));
    }
    return *bytes;
  };
  static_assert(kChunkSize == kPieceSize);
  const auto read_piece = [source, storage](size_t piece, std::span<std::byte> target) {
    if (!ReadChunk(source->file.bytes(), source->path, source->placements[storage], piece,
                   target)) {
      FailDamaged(*source, DescribeStorage(*source, storage));
    }
  };
  return Storage::Lazy(source->placements[storage].size, read_whole, read_piece);
}

OpenArchive Open(const Storage& file, const std::filesystem::path& path) {
  const TraceSpan span("archive", "open");
  const Header header = DecodeHeader(file.bytes());
  const Bytes index = file.bytes().subspan(header.index_offset);
  if (Hash(index) != header.index_hash) {
    Fail(ErrorCode::kBadFile, "the index is damaged: its hash does not match. Fetch a new copy.");
  }
  auto [module, placements] = DecodeIndex(index);
  CheckPlacements(placements, header.index_offset);

  const auto source =
      std::make_shared<Source>(Source{file, path, header.index_offset, std::move(placements)});
  for (size_t i = 0; i < source->placements.size(); ++i) {
    module.state.storages.Add(LazyStorage(source, i));
  }
  ir::Verify(module);
  source->owners = FindOwners(module);
  return {std::move(module), source};
}

}  // namespace

bool Recognizes(Bytes file) {
  return StartsWithMagic(file);
}

ir::Module Read(const Storage& file, const std::filesystem::path& path) {
  return Open(file, path).module;
}

void Verify(const Storage& file, const std::filesystem::path& path) {
  const std::shared_ptr<const Source> source =
      WithContext(Escape(path.string()), [&] { return Open(file, path).source; });
  std::vector<std::string> damaged;
  for (size_t i = 0; i < source->placements.size(); ++i) {
    if (!IsIntact(file.bytes(), source->placements[i])) {
      damaged.push_back(DescribeStorage(*source, i));
    }
  }
  if (const std::optional<uint64_t> position =
          FindDamagedPadding(file.bytes(), source->placements, source->index_offset)) {
    damaged.push_back(Format("the padding at byte {}", *position));
  }
  if (!damaged.empty()) {
    FailDamaged(*source, Join(damaged, ", "));
  }
}

int FormatVersion(const Storage& file) {
  DecodeHeader(file.bytes());
  return kFormatVersion;
}

}  // namespace gconv::archive
