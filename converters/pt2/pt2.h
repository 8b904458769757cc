#pragma once

#include <filesystem>
#include <string_view>

#include "base/storage.h"
#include "ir/module.h"

// Reads what torch.export.save writes, without Python or libtorch. docs/reference/formats.md says
// how a program sits in the IR. Damage throws kBadFile, and whatever gconv has no place for throws
// kUnsupported.

namespace gconv::pt2 {

// Whether this is a zip file with the layout of a .pt2 archive, even one that is cut short.
bool Recognizes(const Storage& file);

// The module is verified. Its storages are slices of `file`, each checked when it is first read.
ir::Module Read(const Storage& file, const std::filesystem::path& path);

// `program` is the JSON of a serialised ExportedProgram. `state` holds an entry for each parameter,
// buffer and constant that the program names. Verify the module that the result goes into.
ir::Function ImportProgram(std::string_view program, const ir::State& state);

}  // namespace gconv::pt2
