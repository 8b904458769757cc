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

// With no content id, which takes reading all of the base.
BaseReference ReferTo(const Archive& base, const fs::path& path) {
  const Reader& reader = *base.reader;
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
  return {file_name, "", reader.header().index_hash};
}

// Reading a tensor costs a step for each base. This many keep most of what differences save.
constexpr size_t kLongestWrittenChain = 9;

// The start of a full chain, if the differences since then are small beside it, as they are when
// most of a model is frozen. Otherwise the next archive is better off whole.
std::optional<std::pair<BaseReference, Archive>> NearStart(const Reader& newest,
                                                           const fs::path& path) {
  const Reader* first_difference = &newest;
  uint64_t differences = newest.source()->size();
  while (first_difference->base()->reader->base() != nullptr) {
    first_difference = first_difference->base()->reader.get();
    differences += first_difference->source()->size();
  }
  const BaseReference& reference = *first_difference->layout().base;
  const std::shared_ptr<const Source>& start = first_difference->base()->reader->source();
  if (2 * differences >= start->size() || reference.file_name == path.filename()) {
    return std::nullopt;
  }
  return std::pair(reference, Open(start));
}

bool HasOwnGradients(const ir::Function& function) {
  return std::ranges::any_of(function.graphs, [](const ir::Graph& graph) {
    return std::ranges::any_of(graph.nodes, [](const ir::Node& node) {
      return HasBackward(node) || (IsMode(node) && node.op.name == "checkpoint");
    });
  });
}

std::vector<std::string> RequiredFeatures(const ir::Module& module, const Layout& layout,
                                          bool is_sparse) {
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
      {kModuleTreeFeature, std::ranges::any_of(module.functions, has_module_calls)},
      {kSparseFeature, is_sparse}};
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

// `layout` has its base and its history already.
void WriteWith(Layout layout, const ir::Module& module, const fs::path& path, bool compress,
               const Archive* base, BaseUse use) {
  const ProfileSpan span("archive", "write");
  // A module that could not be read back must not replace a file that can.
  ir::Verify(module);
  OutputFile file(path);
  BaseLinks links(FolderOf(path));
  if (layout.base && use == BaseUse::kLink) {
    KeepBase(*layout.base, *base->reader, path, links);
  }
  file.Append(std::array<std::byte, kHeaderSize>{});
  auto [placements, is_sparse] = WriteStorages(module.state, compress, base, file);
  layout.placements = std::move(placements);
  layout.features = RequiredFeatures(module, layout, is_sparse);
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

}  // namespace

void Write(const ir::Module& module, const fs::path& path, bool compress, const Archive* base,
           BaseUse use) {
  if (base == nullptr) {
    WriteWith({}, module, path, compress, nullptr, use);
    return;
  }
  BaseReference previous = ReferTo(*base, path);
  if (base->reader->Bases().size() < kLongestWrittenChain) {
    previous.content_id = ContentId(base->module);
    WriteWith({.base = previous}, module, path, compress, base, use);
  } else if (const auto start = NearStart(*base->reader, path)) {
    WriteWith({.base = start->first, .history = History{previous}}, module, path, compress,
              &start->second, use);
  } else {
    WriteWith({.history = History{previous}}, module, path, true, nullptr, use);
  }
}

void RewriteAlone(const Archive& archive, const fs::path& path) {
  const Reader& reader = *archive.reader;
  if (!reader.extended().empty()) {
    Fail(ErrorCode::kUnsupported, "{} holds data from a newer gconv, which rewriting it would drop",
         Escape(path.string()));
  }
  const History old = reader.layout().history.value_or(History());
  const History history = {old.previous ? old.previous : reader.layout().base,
                           old.first_index_hash.value_or(reader.header().index_hash)};
  WriteWith({.history = history}, archive.module, path, true, nullptr, BaseUse::kLink);
}

}  // namespace gconv::archive
