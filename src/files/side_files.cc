#include "files/side_files.h"

#include <algorithm>
#include <array>
#include <list>
#include <optional>
#include <system_error>

#include "base/error.h"
#include "base/hash.h"
#include "base/stream.h"
#include "files/access.h"
#include "files/file_lock.h"
#include "files/input_file.h"
#include "files/unused_side_files.h"

namespace gconv {
namespace {

namespace fs = std::filesystem;

// A side file's name until its main file is in place. The file stays locked meanwhile, which tells
// another writer of the same content that the name may yet be removed, and keeps it from being
// taken for unused.
class PendingName {
 public:
  explicit PendingName(const Descriptor& file) : file_(file) { Lock(file_, LOCK_EX); }
  PendingName(const PendingName&) = delete;
  PendingName& operator=(const PendingName&) = delete;
  ~PendingName() {
    name_.reset();
    Lock(file_, LOCK_UN);
  }

  void Begin(const fs::path& name) { name_.emplace(name); }

  // Shares the file that has the name already, once any PendingName of that has ended. Returns
  // false if the name has gone by then.
  bool Share(const fs::path& name) {
    shared_ = OpenForReading(name);
    if (!shared_.valid()) {
      std::error_code ignored;
      return fs::exists(fs::symlink_status(name, ignored));
    }
    Lock(shared_, LOCK_SH);
    return IsNamed(shared_, name);
  }

  void MakePermanent() {
    if (name_) {
      name_->Release();
    }
  }

 private:
  const Descriptor& file_;
  std::optional<TemporaryPath> name_;
  Descriptor shared_;
};

bool MatchesName(const fs::path& name, const Storage& content) {
  const std::string hash = HashInName(name);
  return hash.empty() ||
         hash == HexDigestOfStream([&](const auto& add) { Stream({&content, 1}, add); });
}

// Whether the two names differ only in their hashes.
bool AreVersions(const fs::path& a, const fs::path& b) {
  return a.stem().stem() == b.stem().stem() && a.extension() == b.extension();
}

bool Holds(const fs::path& folder, const fs::path& file) {
  return !folder.empty() &&
         std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
             folder.end();
}

}  // namespace

std::string SideFiles::Add(const fs::path& main, std::string_view stem, std::string_view extension,
                           std::span<const Storage> parts) {
  Side& side = sides_.emplace_back(main);
  const std::string digest = HexDigestOfStream([&](const auto& add) {
    Stream(parts, [&](Bytes bytes) {
      add(bytes);
      side.file.Append(bytes);
    });
  });
  side.file.Sync();
  std::string name = Format("{}.{}{}", stem, digest, extension);
  side.path = main.parent_path() / name;
  return name;
}

void SideFiles::CommitWith(const fs::path& main, std::span<const Storage> parts) {
  OutputFile file(main);
  Stream(parts, [&](Bytes bytes) { file.Append(bytes); });
  file.Sync();
  std::error_code ignored;
  const Paths beside = fs::exists(main, ignored) ? SideFilesBeside(main) : Paths();
  Paths replaced = NamedBy(main, beside);
  for (const Side& side : sides_) {
    // The user may have made only the weights private.
    for (const fs::path& old : replaced) {
      LimitAccess(old, side.file.file_);
    }
  }
  Commit(file);
  // These may have been spared last time, for a copy that has gone since.
  for (const fs::path& old : beside) {
    if (std::ranges::any_of(sides_,
                            [&](const Side& side) { return AreVersions(old, side.path); })) {
      replaced.insert(old);
    }
  }
  for (const Side& side : sides_) {
    replaced.erase(FolderOf(main) / side.path.filename());
  }
  RemoveUnused(main, replaced);
}

void SideFiles::Commit(OutputFile& main) {
  const SignalBlock block;
  std::list<PendingName> pending_names;
  for (Side& side : sides_) {
    PendingName& pending = pending_names.emplace_back(side.file.file_);
    bool shared = false;
    while (!shared && !side.file.TryName(side.path)) {
      shared = pending.Share(side.path);
    }
    if (!shared) {
      pending.Begin(side.path);
    } else if (!MatchesName(side.path, OpenFile(side.path))) {
      FailToWrite(side.path,
                  "a file of that name holds something else. Move it away and try again.");
    }
  }
  const fs::path folder = FolderOf(main.path_);
  if (!sides_.empty()) {
    SyncFolder(folder);
  }
  main.MoveIntoPlace();
  std::ranges::for_each(pending_names, &PendingName::MakePermanent);
  SyncFolder(folder);
}

std::string HashInName(const fs::path& name) {
  const std::string tag = name.stem().extension().string();
  const bool hashed = tag.size() == 17 && tag.find_first_not_of(".0123456789abcdef") == tag.npos;
  return hashed ? tag.substr(1) : "";
}

void CheckSideFile(const fs::path& name, const Storage& content) {
  if (!MatchesName(name, content)) {
    Fail(ErrorCode::kBadFile,
         "its content does not match the hash in its name, so it is damaged. If you changed it, "
         "give it a name with no hash.");
  }
}

fs::path LocateSideFile(const fs::path& main, const std::string& location) {
  if (location.empty() || location.front() == '/' || location.find('\0') != std::string::npos) {
    Fail(ErrorCode::kBadFile, "which is not a path relative to the model");
  }
  std::error_code error;
  const std::array folders = {fs::canonical(fs::absolute(main, error).parent_path(), error),
                              fs::canonical(main, error).parent_path()};
  fs::path path = fs::canonical(folders[0] / location, error);
  if (error && !folders[1].empty()) {
    path = fs::canonical(folders[1] / location, error);
  }
  if (error) {
    Fail(ErrorCode::kBadFile, "which cannot be read: {}. Put that file beside the model.",
         error.message());
  }
  if (!Holds(folders[0], path) && !Holds(folders[1], path)) {
    Fail(ErrorCode::kBadFile,
         "which leads outside the model's folder. Move the data beside the model.");
  }
  return path;
}

}  // namespace gconv
