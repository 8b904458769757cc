#include "files/extract.h"

#include <vector>

#include "base/stream.h"
#include "files/input_file.h"
#include "files/output_file.h"

namespace gconv {
namespace {

namespace fs = std::filesystem;

// Returns false if the file is already there.
bool IsMissing(const fs::path& folder, const fs::path& name, const Storage& contents) {
  fs::path place = folder;
  for (const fs::path& component : name.parent_path()) {
    place /= component;
    if (const auto status = fs::symlink_status(place); exists(status) && !is_directory(status)) {
      FailToWrite(place, "it is a file or a symbolic link, and not a folder");
    }
  }
  place /= name.filename();
  const fs::file_status status = fs::symlink_status(place);
  if (exists(status) && !(is_regular_file(status) && SameBytes(OpenFile(place), contents))) {
    FailToWrite(place, "something else is there. Remove it, or choose another folder");
  }
  return !exists(status);
}

}  // namespace

void ExtractFiles(const std::map<fs::path, Storage>& files, const fs::path& folder) {
  try {
    std::vector<fs::path> missing;
    for (const auto& [name, contents] : files) {
      if (IsMissing(folder, name, contents)) {
        missing.push_back(name);
      }
    }
    for (const fs::path& name : missing) {
      fs::create_directories(FolderOf(folder / name));
      OutputFile file(folder / name);
      Stream({&files.at(name), 1}, [&](Bytes bytes) { file.Append(bytes); });
      file.Commit();
    }
  } catch (const fs::filesystem_error& error) {
    FailToWrite(folder, error.code().message());
  }
}

}  // namespace gconv
