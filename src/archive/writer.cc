#include <algorithm>
#include <array>
#include <map>
#include <system_error>
#include <vector>

#include "archive/archive.h"
#include "archive/content_id.h"
#include "archive/frames.h"
#include "archive/header.h"
#include "archive/index.h"
#include "archive/keep_bases.h"
#include "archive/reader.h"
#include "archive/write_storages.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/profiler.h"
#include "base/text.h"
#include "files/output_file.h"
#include "ir/methods.h"
#include "ir/pytorch.h"
#include "ir/verify.h"

namespace gconv::archive {
namespace {

namespace fs = std::filesystem;

// A symbolic link such as latest.gmod may move on, so a target that readers can find by its own
// name goes by that.
std::string NameOf(const Source& base, const fs::path& path) {
  std::error_code ignored;
  const fs::path target = fs::canonical(base.location(), ignored);
  const bool beside = fs::equivalent(target.parent_path(), FolderOf(path), ignored);
  return (beside ? target : fs::path(base.location())).filename();
}

BaseReference ReferTo(const Archive& base, const fs::path& path) {
  const Reader& reader = *base.reader;
  if (reader.Bases().size() >= kLongestChain) {
    Fail(ErrorCode::kUnsupported,
         "a chain of bases may be {} long. Convert {} without --base, and start a new one from it.",
         kLongestChain, Escape(reader.source()->name()));
  }
  const std::string file_name = NameOf(*reader.source(), path);
  // The file would name itself, and be of no use without the hidden folder.
  const InputFile* file = reader.source()->file();
  if (file_name == path.filename() && file != nullptr && file->IsAt(path)) {
    Fail(ErrorCode::kInvalidInput,
         "cannot overwrite {}: it is a base that the archive needs by that name. Write to another.",
         Escape(path.string()));
  }
  if (!IsBareFileName(file_name)) {
    Fail(ErrorCode::kInvalidInput, "a base cannot be called {}. Rename it.", Quote(file_name));
  }
  return {file_name, ContentId(base.module), reader.header().index_hash};
}

bool HasOwnGradients(const ir::Function& function) {
  return std::ranges::any_of(function.graphs, [](const ir::Graph& graph) {
    return std::ranges::any_of(graph.nodes, [](const ir::Node& node) {
      return HasBackward(node) || (IsMode(node) && node.op.name == "checkpoint");
    });
  });
}

std::vector<std::string> RequiredFeatures(const ir::Module& module, const Layout& layout) {
  const auto duplicate = [](const Placement& placement) { return placement.same_as.has_value(); };
  const auto compressed = [](const Placement& placement) { return !placement.ends.empty(); };
  const auto has_module_calls = [](const ir::Function& function) {
    return function.signature && function.signature->module_calls;
  };
  const std::map<std::string_view, bool> uses = {
      {kBaseFeature, layout.base.has_value()},
      {kCheckpointFeature, ir::IsCheckpoint(module.state)},
      {kCompressionFeature, std::ranges::any_of(layout.placements, compressed)},
      {kDuplicatesFeature, std::ranges::any_of(layout.placements, duplicate)},
      {kFilesFeature, !module.files.empty()},
      {kGradientsFeature, std::ranges::any_of(module.functions, HasOwnGradients)},
      {kMethodsFeature, ir::HasMethods(module)},
      {kModuleTreeFeature, std::ranges::any_of(module.functions, has_module_calls)}};
  std::vector<std::string> features;
  for (const auto& [feature, is_used] : uses) {
    if (is_used) {
      features.emplace_back(feature);
    }
  }
  return features;
}

// Returns its hash.
uint64_t AppendIndex(Bytes index, bool compress, OutputFile& file) {
  Header header = {.index_offset = file.size()};
  // As with a chunk, a small saving is not worth decoding.
  std::vector<std::byte> frame(compress ? index.size() - index.size() / 8 : 0);
  const auto size = compress ? EncodeFrame(index, Effort::kMatches, frame) : std::nullopt;
  if (size && index.size() <= kHighestIndexRatio * *size) {
    header.decoded_index_size = index.size();
    index = Bytes(frame).first(*size);
  }
  header.index_size = index.size();
  header.index_hash = Hash(index);
  file.Overwrite(0, EncodeHeader(header));
  file.Append(index);
  return header.index_hash;
}

}  // namespace

void Write(const ir::Module& module, const fs::path& path, bool compress, const Archive* base,
           BaseUse use) {
  const ProfileSpan span("archive", "write");
  // A module that could not be read back must not replace a file that can.
  ir::Verify(module);
  OutputFile file(path);
  BaseLinks links(FolderOf(path));
  Layout layout;
  if (base != nullptr) {
    layout.base = ReferTo(*base, path);
    if (use == BaseUse::kLink) {
      KeepBase(*layout.base, *base->reader, path, links);
    }
  }
  file.Append(std::array<std::byte, kHeaderSize>{});
  layout.placements = WriteStorages(module.state, compress, base, file);
  layout.features = RequiredFeatures(module, layout);
  const uint64_t index_hash =
      AppendIndex(EncodeIndex(module, layout).bytes(), compress || base != nullptr, file);
  const std::vector<BaseReference> fitted =
      KeepReplaced(path, base == nullptr ? &module : nullptr, links);
  file.Commit();
  // A base that was stored anew, as to compress it, frees the room of the old file.
  for (const BaseReference& wanted : fitted) {
    const Archive written = Open(LocalSource(std::make_shared<InputFile>(path)));
    if (written.reader->header().index_hash == index_hash) {
      links.Add(wanted, *written.reader);
    }
  }
}

}  // namespace gconv::archive
