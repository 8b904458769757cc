#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <sstream>
#include <utility>

#include "archive/content_id.h"
#include "archive/reader.h"
#include "base/error.h"
#include "base/text.h"
#include "base/trace.h"

namespace gconv::archive {
namespace {

// Opens one place where a base may be, or gives null if nothing is there.
using Place = std::function<std::shared_ptr<const Source>()>;

std::vector<Place> PlacesFor(const std::string& file_name, const Source& dependent) {
  std::vector<Place> places = {[&] { return dependent.Beside(file_name); }};
  const char* setting = std::getenv("GMOD_BASE_PATH");
  std::istringstream folders(setting != nullptr ? setting : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (!folder.empty()) {
      places.emplace_back(
          [path = std::filesystem::path(folder) / file_name] { return FindLocalSource(path); });
    }
  }
  return places;
}

// Throws if the file is not what is wanted, and gives nothing if that is known already.
std::optional<Archive> Consider(const std::shared_ptr<const Source>& source,
                                const BaseReference& wanted, const std::vector<uint64_t>& lineage,
                                std::vector<uint64_t>& tried) {
  const std::string name = Escape(source->name());
  Archive archive = WithContext(name, [&] { return Reader::Open(source, lineage); });
  const uint64_t hash = archive.reader->header().index_hash;
  if (std::ranges::count(lineage, hash) != 0) {
    Fail(ErrorCode::kBadFile, "{} cannot be its own base", name);
  }
  if (std::ranges::count(tried, hash) != 0) {
    return std::nullopt;
  }
  tried.push_back(hash);
  // The index has the hash of every chunk, so the very file that was the base needs no reading.
  if (hash != wanted.index_hash) {
    if (const std::string id = ContentId(archive.module); id != wanted.content_id) {
      Fail(ErrorCode::kBadFile, "{} is the wrong base: its content id is {}", name, id);
    }
  }
  return archive;
}

}  // namespace

Base::Base(const Archive& archive) : reader(archive.reader) {
  for (const ir::StorageId id : ContentStorages(archive.module)) {
    storages.push_back(archive.module.state.storages[id]);
  }
}

bool IsBareFileName(std::string_view name) {
  constexpr std::string_view kSeparators("/\\\0", 3);
  return !name.empty() && name != "." && name != ".." &&
         name.find_first_of(kSeparators) == std::string_view::npos;
}

Base FindBase(const BaseReference& wanted, const Source& dependent,
              const std::vector<uint64_t>& lineage) {
  const TraceSpan span("archive", "find base");
  if (lineage.size() > kLongestChain) {
    Fail(ErrorCode::kBadFile, "{}: its chain of bases is longer than {}", Escape(dependent.name()),
         kLongestChain);
  }
  std::vector<uint64_t> tried;
  std::vector<std::string> refusals;
  for (const Place& place : PlacesFor(wanted.file_name, dependent)) {
    std::optional<Archive> found;
    try {
      const std::shared_ptr<const Source> source = place();
      found = source ? Consider(source, wanted, lineage, tried) : std::nullopt;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kDevice) {
        throw;
      }
      refusals.emplace_back(error.what());
    }
    if (found) {
      found->reader->base();
      return Base(*found);
    }
  }
  Fail(ErrorCode::kBadFile,
       "{}: its base, {} with content id {}, is missing{}. Put it beside the archive, or in a "
       "folder of GMOD_BASE_PATH.",
       Escape(dependent.name()), Quote(wanted.file_name), wanted.content_id,
       refusals.empty() ? "" : Format(" ({})", Join(refusals, "; ")));
}

}  // namespace gconv::archive
