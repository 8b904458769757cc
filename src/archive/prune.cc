#include <algorithm>
#include <map>
#include <set>

#include "archive/archive.h"
#include "archive/base_links.h"
#include "archive/history.h"
#include "archive/reader.h"
#include "base/error.h"
#include "base/text.h"
#include "files/output_file.h"

namespace gconv::archive {
namespace {

namespace fs = std::filesystem;

// One archive of a run, however many files hold it.
struct Version {
  std::vector<const Step*> files;
  std::vector<const Step*> links;
  Version* previous = nullptr;
  std::set<const Version*> successors;
  std::set<std::string> names;  // What those call it.
  size_t newer = SIZE_MAX;      // How many of the folder's files follow it, on the shortest branch.

  bool is_fork() const { return successors.size() > 1; }
};

class Runs {
 public:
  explicit Runs(const fs::path& folder) : files_(ListSteps(folder)) {
    std::error_code ignored;
    if (fs::is_directory(folder / kLinkFolder, ignored)) {
      links_ = ListSteps(folder / kLinkFolder);
    }
    Add(files_, &Version::files);
    Add(links_, &Version::links);
    std::ranges::for_each(files_, std::bind_front(&Runs::Connect, this));
    std::ranges::for_each(links_, std::bind_front(&Runs::Connect, this));
    for (auto& [identity, version] : versions_) {
      if (version.successors.empty()) {
        CountFrom(version);
      }
    }
    for (const fs::directory_entry& entry : ListFolder(folder).value_or(Entries())) {
      if (entry.is_symlink(ignored)) {
        pinned_.insert(fs::canonical(entry, ignored).filename());
      }
    }
  }

  Pruning Plan(size_t keep) const {
    Pruning plan;
    for (const Step& step : files_) {
      const bool is_removed = IsRemoved(step, keep);
      (is_removed ? plan.removed : plan.kept).push_back(step.path.filename());
      if (!is_removed && step.base && LosesBase(*step.base, keep)) {
        plan.rewritten.push_back(step.path.filename());
      }
      if (versions_.at(step.identity).is_fork()) {
        plan.forks.push_back(step.path.filename());
      }
    }
    return plan;
  }

 private:
  void Add(const std::vector<Step>& steps, std::vector<const Step*> Version::* list) {
    for (const Step& step : steps) {
      if (!step.problem.empty()) {
        Fail(ErrorCode::kBadFile, "nothing is pruned while {} cannot be read: {}",
             Escape(step.path.string()), step.problem);
      }
      Version& version = versions_[step.identity];
      (version.*list).push_back(&step);
      by_hash_[step.index_hash] = by_hash_[step.identity] = &version;
    }
  }

  Version* Find(const BaseReference& reference) const {
    const auto found = by_hash_.find(reference.index_hash);
    return found == by_hash_.end() ? nullptr : found->second;
  }

  void Connect(const Step& step) {
    Version& version = versions_.at(step.identity);
    if (Version* previous = step.previous ? Find(*step.previous) : nullptr) {
      version.previous = previous;
      previous->successors.insert(&version);
      previous->names.insert(step.previous->file_name);
    }
    // A base that was stored anew is found by its name and its content id.
    if (step.base && Find(*step.base) == nullptr) {
      pinned_.insert(step.base->file_name);
    }
  }

  static void CountFrom(Version& newest) {
    size_t count = 0;
    for (Version* at = &newest; at != nullptr && count < at->newer; at = at->previous) {
      at->newer = count;
      count += at->files.empty() ? 0 : 1;
    }
  }

  // A copy or a renamed file, such as best.gmod, has left the run.
  bool IsRemoved(const Step& step, size_t keep) const {
    const Version& version = versions_.at(step.identity);
    const std::string name = step.path.filename();
    return version.newer >= keep && !version.is_fork() && version.names.contains(name) &&
           !pinned_.contains(name);
  }

  // A base that is only a link is given up too, unless it has a name in another folder.
  bool LosesBase(const BaseReference& reference, size_t keep) const {
    const Version* base = Find(reference);
    if (base == nullptr || base->is_fork()) {
      return false;
    }
    if (!base->files.empty()) {
      return std::ranges::any_of(base->files,
                                 [&](const Step* file) { return IsRemoved(*file, keep); });
    }
    std::error_code ignored;
    return fs::hard_link_count(base->links.front()->path, ignored) == 1;
  }

  std::vector<Step> files_;
  std::vector<Step> links_;
  std::map<uint64_t, Version> versions_;
  std::map<uint64_t, Version*> by_hash_;
  std::set<std::string> pinned_;
};

Archive OpenKept(const fs::path& path) {
  return Open(LocalSource(std::make_shared<InputFile>(path)));
}

}  // namespace

Pruning PlanPruning(const fs::path& folder, size_t keep) {
  return Runs(folder).Plan(keep);
}

void Prune(const fs::path& folder, const Pruning& plan) {
  // Older steps may be all that is left of a run whose newest are damaged.
  for (const std::string& name : plan.removed.empty() ? std::vector<std::string>() : plan.kept) {
    const Archive archive = OpenKept(folder / name);
    if (archive.reader->layout().base || archive.reader->layout().history) {
      Verify(archive);
    }
  }
  for (const std::string& name : plan.rewritten) {
    const fs::path path = folder / name;
    std::error_code ignored;
    const fs::file_time_type time = fs::last_write_time(path, ignored);
    RewriteAlone(OpenKept(path), path);
    fs::last_write_time(path, time, ignored);
  }
  // The oldest go first, so that what is left of a run stays in one piece.
  for (const std::string& name : plan.removed) {
    if (std::error_code error; !fs::remove(folder / name, error) && error) {
      Fail(ErrorCode::kBadFile, "cannot remove {}: {}", Escape((folder / name).string()),
           error.message());
    }
  }
  SyncFolder(folder);

  // A link to a file that was rewritten would hold on to the old one, and to all its bases.
  BaseLinks links(folder);
  std::map<uint64_t, fs::path> rewritten;
  for (const Step& step : ListSteps(folder)) {
    if (step.identity != step.index_hash) {
      rewritten.emplace(step.identity, step.path);
    }
    if (step.base && rewritten.contains(step.base->index_hash)) {
      links.Add(*step.base, *OpenKept(rewritten.at(step.base->index_hash)).reader);
    }
  }
}

}  // namespace gconv::archive
