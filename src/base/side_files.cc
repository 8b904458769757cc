#include "base/side_files.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>
#include <system_error>

#include <fcntl.h>
#include <sys/file.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/input_file.h"
#include "base/interruption.h"
#include "base/stream.h"

namespace gconv {
namespace {

namespace fs = std::filesystem;

// Where the file system has no locks, there is nothing better to do than go on.
void Lock(const Descriptor& file, int operation) {
  while (flock(file.get(), operation) != 0 && errno == EINTR) {
  }
}

// A side file's name until its main file is in place. The file stays locked meanwhile, which tells
// another writer of the same content that the name may yet be removed.
class Tenancy {
 public:
  explicit Tenancy(const Descriptor& file) : file_(file) { Lock(file_, LOCK_EX); }
  Tenancy(const Tenancy&) = delete;
  Tenancy& operator=(const Tenancy&) = delete;
  ~Tenancy() {
    name_.reset();
    Lock(file_, LOCK_UN);
  }

  void Begin(const fs::path& name) { name_.emplace(name); }

  void MakePermanent() {
    if (name_) {
      name_->Release();
    }
  }

 private:
  const Descriptor& file_;
  std::optional<ProvisionalName> name_;
};

// Waits for the end of any Tenancy of this name, and returns whether the name is still there.
bool IsPermanent(const fs::path& name) {
  const Descriptor file(open(name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  Lock(file, LOCK_SH);
  std::error_code ignored;
  return fs::exists(fs::symlink_status(name, ignored));
}

bool MatchesName(const fs::path& name, const Storage& content) {
  const std::string tag = name.stem().extension().string();
  const bool hashed = tag.size() == 17 && tag.find_first_not_of(".0123456789abcdef") == tag.npos;
  return !hashed ||
         tag.substr(1) == HexDigestOfStream([&](const auto& add) { Stream({&content, 1}, add); });
}

bool Holds(const fs::path& folder, const fs::path& file) {
  return !folder.empty() &&
         std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
             folder.end();
}

}  // namespace

std::string SideFiles::Add(const fs::path& main, std::string_view stem, std::string_view extension,
                           std::span<const Storage> pieces) {
  Side& side = sides_.emplace_back(main);
  const std::string digest = HexDigestOfStream([&](const auto& add) {
    Stream(pieces, [&](Bytes bytes) {
      add(bytes);
      side.file.Append(bytes);
    });
  });
  side.file.Sync();
  std::string name = Format("{}.{}{}", stem, digest, extension);
  side.path = main.parent_path() / name;
  return name;
}

void SideFiles::CommitWith(const fs::path& main, std::span<const Storage> pieces) {
  OutputFile file(main);
  Stream(pieces, [&](Bytes bytes) { file.Append(bytes); });
  file.Sync();
  std::list<Tenancy> tenancies;
  for (Side& side : sides_) {
    Tenancy& tenancy = tenancies.emplace_back(side.file.file_);
    const auto claim = [&] {
      const Uninterrupted uninterrupted;
      const bool claimed = side.file.Claim(side.path);
      if (claimed) {
        tenancy.Begin(side.path);
      }
      return claimed;
    };
    while (!claim()) {
      if (!IsPermanent(side.path)) {
        continue;
      }
      if (!MatchesName(side.path, OpenFile(side.path))) {
        output::FailToWrite(
            side.path, "a file of that name holds something else. Move it away and try again.");
      }
      break;
    }
  }
  const fs::path folder = output::FolderOf(main);
  if (!sides_.empty()) {
    output::SyncFolder(folder);
  }
  {
    const Uninterrupted uninterrupted;
    file.TakePlace();
    std::ranges::for_each(tenancies, &Tenancy::MakePermanent);
  }
  output::SyncFolder(folder);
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
