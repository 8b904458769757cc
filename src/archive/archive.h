#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "archive/source.h"
#include "base/storage.h"
#include "ir/module.h"

// The .gmod file, as docs/internals/gmod-format.md describes it. Damage, and a missing or wrong
// base, throw kBadFile. A sound file that needs a newer gconv throws kUnsupported.

namespace gconv::archive {

class Reader;

struct Archive {
  ir::Module module;
  std::shared_ptr<const Reader> reader;  // What the module's storages read through.
};

// What writing a difference does about its base.
enum class BaseUse {
  kLink,   // Keeps it where readers of the new file will find it.
  kRefer,  // Only names it, as for a file that is to be moved elsewhere.
};

// Whether `file` starts as an archive does, even if it is cut short or has one byte wrong.
bool Recognizes(Bytes file);

// Checks and reads the header and the index, and touches nothing else. Each storage is checked
// when it is first used, and the first use of any finds the base. Only those later errors name
// the file.
Archive Open(std::shared_ptr<const Source> source);

// The module that Open gives for these contents of the file at `path`.
ir::Module Read(const Storage& file, const std::filesystem::path& path);

// Replaces `path` atomically, or leaves it untouched. A module and a base always give the same
// bytes. Throws kInvalidInput if the new archive, or another in its folder, would be left without
// its base, as can happen only where no hard link can be made, or if `path` is `base` itself.
// Where the chain of bases would grow long, the archive follows `base` in its run, but is stored
// against the start of the chain, or whole.
void Write(const ir::Module& module, const std::filesystem::path& path, bool compress,
           const Archive* base = nullptr, BaseUse use = BaseUse::kLink);

// Replaces the archive's own file by one that needs no base, and has the same place in its run.
// Throws kUnsupported if that would drop what a newer gconv wrote.
void RewriteAlone(const Archive& archive, const std::filesystem::path& path);

// Checks every byte of an archive whose storages are still unused, and of its bases, in bounded
// memory. Returns the content id. An error names the file and each damaged tensor.
std::string Verify(const Archive& archive);

// Throws kInvalidInput if `path` is a base that `reader` needs, and has no link to.
void ProtectBases(const Reader& reader, const std::filesystem::path& path);

}  // namespace gconv::archive
