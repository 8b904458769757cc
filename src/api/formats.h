#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "archive/archive.h"
#include "base/storage.h"
#include "files/loss.h"
#include "ir/module.h"

namespace gconv {

struct WriteOptions {
  bool compress;
  int opset;
  LossHandler on_loss;
  const archive::Archive* base = nullptr;
  archive::BaseUse base_use = archive::BaseUse::kLink;
};

struct FileFormat {
  std::string_view name;
  std::string_view extension;
  bool (*recognizes)(const Storage& file);
  ir::Module (*read)(const Storage& file, const std::filesystem::path& path);
  // Null if the format is only read.
  void (*write)(const ir::Module& module, const std::filesystem::path& path,
                const WriteOptions& options);
};

const FileFormat& ArchiveFormat();

// It is known by being a folder, and is read from its index.
const FileFormat& DistributedFormat();

// Throws kBadFile if the content is none of the formats.
const FileFormat& FormatByContent(const Storage& file);

// Throws kInvalidInput if the extension is none of theirs.
const FileFormat& FormatByExtension(const std::filesystem::path& path);

std::string LowerCaseExtension(const std::filesystem::path& path);

}  // namespace gconv
