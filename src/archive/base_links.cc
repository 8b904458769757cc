#include "archive/base_links.h"

#include <algorithm>
#include <cerrno>
#include <exception>
#include <set>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>

#include "archive/content_id.h"
#include "archive/reader.h"
#include "base/error.h"
#include "files/file_lock.h"
#include "files/output_file.h"

namespace gconv::archive {
namespace {

namespace fs = std::filesystem;

// The content id alone would not do, since an archive may have that of its own base.
std::string LinkName(const BaseReference& base) {
  return Format("{}-{:016x}.gmod", base.content_id, base.index_hash);
}

bool IsLinkName(const fs::path& name) {
  const std::string stem = name.stem();
  return name.extension() == ".gmod" && stem.size() == kContentIdSize + 17 &&
         stem.find_first_not_of("0123456789abcdef-") == std::string::npos;
}

Descriptor OpenFolder(const fs::path& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

// An archive may have been given any name, so every file is looked at.
void AddNeed(const fs::path& path, FolderNeeds& needs) {
  bool is_archive = path.extension() == ".gmod";
  try {
    const std::shared_ptr<const Source> source = FindLocalSource(path);
    is_archive = source && Recognizes(Prefix(source->contents(), kHeaderSize).bytes());
    if (std::optional<BaseReference> base = is_archive ? BaseNamedBy(*source) : std::nullopt) {
      needs.bases.push_back(*std::move(base));
    }
  } catch (const Error&) {
    needs.complete = needs.complete && !is_archive;
  }
}

}  // namespace

bool IsLink(const Source& source) {
  return fs::path(source.location()).parent_path().filename() == kLinkFolder;
}

std::shared_ptr<const Source> FindLink(const BaseReference& wanted, const Source& dependent) {
  return dependent.Beside(fs::path(IsLink(dependent) ? "" : kLinkFolder) / LinkName(wanted));
}

FolderNeeds NeedsOf(const fs::path& folder, const fs::path& left_out) {
  const std::optional<Entries> entries = ListFolder(folder);
  FolderNeeds needs = {.complete = entries.has_value()};
  for (const fs::directory_entry& entry : entries.value_or(Entries())) {
    if (entry.path().filename() != left_out) {
      AddNeed(entry, needs);
    }
  }
  std::set<std::string> seen;
  std::erase_if(needs.bases, [&](const BaseReference& base) {
    return !seen.insert(LinkName(base) + base.file_name).second;
  });
  return needs;
}

BaseLinks::BaseLinks(fs::path folder)
    : folder_(std::move(folder)), hidden_(folder_ / kLinkFolder) {}

BaseLinks::~BaseLinks() {
  if (lock_.valid()) {
    Lock(lock_, LOCK_UN);
  }
  try {
    // Reading every index for each step of a run would make a save slower the longer the run is.
    if (!lock_.valid() || TakesRoom()) {
      RemoveUnused();
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next writer tries again.
  }
}

bool BaseLinks::Add(const BaseReference& wanted, const Reader& base) {
  if (!Open()) {
    return false;
  }
  bool all = AddOne(wanted, *base.source());
  for (const Reader* reader = &base; reader->base() != nullptr;
       reader = reader->base()->reader.get()) {
    all = AddOne(*reader->layout().base, *reader->base()->reader->source()) && all;
  }
  SyncFolder(hidden_);
  SyncFolder(folder_);
  return all;
}

bool BaseLinks::Open() {
  // Another writer may remove the folder, while it is empty, before the lock is had.
  while (!lock_.valid() || !IsNamed(lock_, hidden_)) {
    const bool made = mkdir(hidden_.c_str(), S_IRWXU) == 0;
    if (!made && errno != EEXIST) {
      return false;
    }
    lock_ = OpenFolder(hidden_);
    if (!lock_.valid()) {
      if (errno != ENOENT) {
        return false;
      }
      continue;
    }
    // Whoever may save in the folder must be able to keep a base.
    if (struct stat parent = {}; made && stat(folder_.c_str(), &parent) == 0) {
      fchmod(lock_.get(), parent.st_mode & ALLPERMS);
    }
    Lock(lock_, LOCK_SH);
  }
  return true;
}

bool BaseLinks::AddOne(const BaseReference& wanted, const Source& base) {
  const fs::path name = hidden_ / LinkName(wanted);
  const InputFile* file = base.file();
  if (file == nullptr || file->IsAt(name)) {
    return file != nullptr;
  }
  const fs::path temporary = TemporaryNameIn(hidden_);
  if (!HideLike(base) || !file->Link(temporary)) {
    return false;
  }
  std::error_code error;
  fs::rename(temporary, name, error);
  return !error;
}

// A link has its file's mode, but a base may owe its privacy to a folder that it lies in.
bool BaseLinks::HideLike(const Source& base) const {
  std::error_code error;
  const fs::path ours = fs::canonical(hidden_, error);
  const fs::path theirs = fs::weakly_canonical(base.location(), error).parent_path();
  const auto shared = std::ranges::mismatch(theirs, ours).in1;
  fs::perms denied = fs::perms::none;
  fs::path folder = theirs;
  for (auto part = shared; part != theirs.end(); ++part, folder = folder.parent_path()) {
    const fs::perms granted = fs::status(folder, error).permissions();
    if ((granted & fs::perms::group_exec) == fs::perms::none) {
      denied |= fs::perms::group_all;
    }
    if ((granted & fs::perms::others_exec) == fs::perms::none) {
      denied |= fs::perms::others_all;
    }
  }
  if ((fs::status(hidden_, error).permissions() & denied) != fs::perms::none) {
    fs::permissions(hidden_, denied, fs::perm_options::remove, error);
  }
  return !error;
}

// Whether the hidden folder is there for nothing, or holds a file that has no name beside it.
bool BaseLinks::TakesRoom() const {
  const auto inodes = [](const fs::path& folder) {
    std::set<ino_t> found;
    for (const fs::path& path : ListFolder(folder).value_or(Entries())) {
      if (struct stat status = {}; lstat(path.c_str(), &status) == 0) {
        found.insert(status.st_ino);
      }
    }
    return found;
  };
  const std::set<ino_t> links = inodes(hidden_);
  return links.empty() || !std::ranges::includes(inodes(folder_), links);
}

void BaseLinks::RemoveUnused() const {
  // A writer that holds the lock comes here in its turn.
  const Descriptor hidden = OpenFolder(hidden_);
  if (!hidden.valid() || !TryLock(hidden) || !IsNamed(hidden, hidden_)) {
    return;
  }
  FolderNeeds needs = NeedsOf(folder_);
  std::set<fs::path> needed;
  while (!needs.bases.empty()) {
    const fs::path link = hidden_ / LinkName(needs.bases.back());
    needs.bases.pop_back();
    if (needed.insert(link).second) {
      AddNeed(link, needs);
    }
  }
  std::error_code ignored;
  for (const fs::path& path : ListFolder(hidden_).value_or(Entries())) {
    const bool unused = needs.complete && IsLinkName(path) && !needed.contains(path);
    if (unused || IsTemporaryName(path)) {
      fs::remove(path, ignored);
    }
  }
  fs::remove(hidden_, ignored);  // If it is empty.
}

}  // namespace gconv::archive
