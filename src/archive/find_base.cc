#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <set>
#include <sstream>
#include <utility>

#include "archive/base_links.h"
#include "archive/content_id.h"
#include "archive/reader.h"
#include "base/error.h"
#include "base/profiler.h"
#include "base/text.h"

namespace gconv::archive {
namespace {

// Opens one place where a base may be, or gives null if nothing is there.
using Place = std::function<std::shared_ptr<const Source>()>;

std::vector<Place> PlacesFor(const BaseReference& wanted, const Source& dependent) {
  std::vector<Place> places = {
      [&] { return dependent.Beside((IsLink(dependent) ? "../" : "") + wanted.file_name); },
      [&] { return FindLink(wanted, dependent); }};
  const char* setting = std::getenv("GMOD_BASE_PATH");
  std::istringstream folders(setting != nullptr ? setting : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (!folder.empty()) {
      places.emplace_back([path = std::filesystem::path(folder) / wanted.file_name] {
        return FindLocalSource(path);
      });
    }
  }
  return places;
}

class Search {
 public:
  Search(const BaseReference& wanted, const std::vector<uint64_t>& lineage)
      : wanted_(wanted), lineage_(lineage) {}

  // The index has the hash of every chunk, so the very file that was the base needs no reading. Any
  // other must be hashed whole, and so waits until all places have been tried.
  std::optional<Archive> Run(const std::vector<Place>& places) {
    std::vector<Archive> others;
    for (const Place& place : places) {
      std::optional<Archive> archive = NotingRefusal([&] { return Open(place()); });
      if (archive && IsWantedFile(*archive->reader)) {
        return archive;
      }
      if (archive) {
        others.push_back(*std::move(archive));
      }
    }
    for (const Archive& other : others) {
      if (std::optional<Archive> archive = NotingRefusal([&] { return CheckContent(other); })) {
        return archive;
      }
    }
    return std::nullopt;
  }

  std::string Explain() const {
    return Format("{}. {}", refusals_.empty() ? "" : Format(" ({})", Join(refusals_, "; ")),
                  saw_link_ ? "It has been changed in place, as by cp, and its hard link with it. "
                              "Put a copy of it back beside the archive."
                            : "Put it beside the archive, or in a folder of GMOD_BASE_PATH.");
  }

 private:
  bool IsWantedFile(const Reader& reader) const {
    const std::optional<History>& history = reader.layout().history;
    return reader.header().index_hash == wanted_.index_hash ||
           (history && history->first_index_hash == wanted_.index_hash);
  }

  std::optional<Archive> NotingRefusal(const std::function<std::optional<Archive>()>& attempt) {
    try {
      return attempt();
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kDevice) {
        throw;
      }
      refusals_.emplace_back(error.what());
      return std::nullopt;
    }
  }

  // Gives nothing for no file, or for one that was tried already.
  std::optional<Archive> Open(const std::shared_ptr<const Source>& source) {
    if (source == nullptr) {
      return std::nullopt;
    }
    saw_link_ = saw_link_ || IsLink(*source);
    const std::string name = Escape(source->name());
    Archive archive = WithContext(name, [&] { return Reader::Open(source, lineage_); });
    const uint64_t hash = archive.reader->header().index_hash;
    if (std::ranges::count(lineage_, hash) != 0) {
      Fail(ErrorCode::kBadFile, "{} cannot be its own base", name);
    }
    return tried_.insert(hash).second ? std::optional(std::move(archive)) : std::nullopt;
  }

  Archive CheckContent(const Archive& archive) const {
    if (const std::string id = ContentId(archive.module); id != wanted_.content_id) {
      Fail(ErrorCode::kBadFile, "{} is the wrong base: its content id is {}",
           Escape(archive.reader->source()->name()), id);
    }
    return archive;
  }

  const BaseReference& wanted_;
  const std::vector<uint64_t>& lineage_;
  std::set<uint64_t> tried_;
  std::vector<std::string> refusals_;
  bool saw_link_ = false;
};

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
  const ProfileSpan span("archive", "find base");
  if (lineage.size() > kLongestChain) {
    Fail(ErrorCode::kBadFile, "{}: its chain of bases is longer than {}", Escape(dependent.name()),
         kLongestChain);
  }
  Search search(wanted, lineage);
  const std::optional<Archive> found = search.Run(PlacesFor(wanted, dependent));
  if (!found) {
    Fail(ErrorCode::kBadFile, "{}: its base, {} with content id {}, is missing{}",
         Escape(dependent.name()), Quote(wanted.file_name), wanted.content_id, search.Explain());
  }
  found->reader->base();
  return Base(*found);
}

}  // namespace gconv::archive
