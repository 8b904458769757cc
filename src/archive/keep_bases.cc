#include "archive/keep_bases.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <system_error>

#include "archive/archive.h"
#include "archive/content_id.h"
#include "archive/reader.h"
#include "base/error.h"
#include "base/stream.h"
#include "base/text.h"
#include "files/output_file.h"

namespace gconv::archive {
namespace {

namespace fs = std::filesystem;

bool IsAt(const Reader& reader, const fs::path& path) {
  const InputFile* file = reader.source()->file();
  return file != nullptr && file->IsAt(path);
}

void Protect(const BaseReference& wanted, const Source& dependent, const Reader& base,
             const fs::path& path) {
  if (IsAt(base, path) && FindLink(wanted, dependent) == nullptr) {
    Fail(
        ErrorCode::kInvalidInput,
        "cannot overwrite {}: it is a base that an archive needs, and no hard link keeps it. Write "
        "to another name.",
        Escape(path.string()));
  }
}

// Stands for any archive in the folder of `path`.
std::shared_ptr<const Source> Neighbour(const fs::path& path) {
  return LocalSource(Storage(), TemporaryNameIn(FolderOf(path)));
}

// What a reader in the folder of `path` would find.
std::optional<Base> FindFrom(const fs::path& path, const BaseReference& wanted) {
  try {
    return FindBase(wanted, *Neighbour(path), {});
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kDevice) {
      throw;
    }
    return std::nullopt;
  }
}

// The bytes go first, since they soon differ and the id reads them all.
bool Fits(const ir::Module& module, const BaseReference& wanted, const Base& base) {
  const auto same = [&](ir::StorageId id, const Storage& theirs) {
    return SameBytes(module.state.storages[id], theirs);
  };
  return std::ranges::equal(ContentStorages(module), base.storages, same) &&
         ContentId(module) == wanted.content_id;
}

}  // namespace

void ProtectBases(const Reader& reader, const fs::path& path) {
  const Reader* dependent = &reader;
  for (const Reader* base : reader.Bases()) {
    Protect(*dependent->layout().base, *dependent->source(), *base, path);
    dependent = base;
  }
}

void KeepBase(const BaseReference& wanted, const Reader& base, const fs::path& path,
              BaseLinks& links) {
  if (links.Add(wanted, base)) {
    return;
  }
  const std::optional<Base> found = FindFrom(path, wanted);
  if (!found) {
    Fail(ErrorCode::kInvalidInput,
         "readers of {} would not find its base, {}: no hard link to that can be made from there. "
         "Put the base, with any bases of its own, in the same folder or in a folder of "
         "GMOD_BASE_PATH.",
         Escape(path.string()), Escape(base.source()->name()));
  }
  Protect(wanted, *Neighbour(path), *found->reader, path);
  ProtectBases(*found->reader, path);
}

std::vector<BaseReference> KeepReplaced(const fs::path& path, const ir::Module* successor,
                                        BaseLinks& links) {
  std::error_code ignored;
  if (!fs::exists(path, ignored)) {
    return {};
  }
  const fs::path folder = FolderOf(path);
  std::vector<BaseReference> fitted;
  for (const BaseReference& wanted : NeedsOf(folder, path.filename()).bases) {
    const bool named = fs::equivalent(folder / wanted.file_name, path, ignored);
    const std::optional<Base> base = named ? FindFrom(path, wanted) : std::nullopt;
    if (!base || !IsAt(*base->reader, path)) {
      continue;
    }
    if (successor != nullptr && Fits(*successor, wanted, *base)) {
      fitted.push_back(wanted);
    } else {
      KeepBase(wanted, *base->reader, path, links);
    }
  }
  return fitted;
}

}  // namespace gconv::archive
