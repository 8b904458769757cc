#include "files/unused_side_files.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/read_ahead.h"
#include "files/file_lock.h"
#include "files/input_file.h"
#include "files/output_file.h"
#include "files/side_files.h"

namespace gconv {
namespace {

namespace fs = std::filesystem;

// As much of the end of its name as no format would write with escapes.
std::string PlainEnding(const fs::path& side) {
  const std::string name = side.filename();
  const auto is_plain = [](unsigned char letter) {
    return letter < 0x80 &&
           (std::isalnum(letter) != 0 ||
            std::string_view("._-").find(static_cast<char>(letter)) != std::string_view::npos);
  };
  return {std::find_if_not(name.rbegin(), name.rend(), is_plain).base(), name.end()};
}

// A copy of a main file may have any name, and a folder may hold terabytes of other things. Code
// and indexes are text, and an ONNX model starts with the tag of its IR version.
bool MayName(std::string_view start, size_t size, const fs::path& side) {
  constexpr size_t kLongestText = 100'000'000;
  if (start.starts_with('\x08')) {
    return side.extension() == ".data";
  }
  const auto is_binary = [](unsigned char byte) { return byte < '\t'; };
  return size <= kLongestText && std::ranges::none_of(start, is_binary);
}

// Throws if the file cannot be read.
Paths Search(const fs::path& path, const Paths& sides) {
  const Storage file = OpenFile(path);
  ReadAhead input(file);
  const std::string start(AsText(Prefix(file, 256).bytes()));
  Paths named;
  for (const fs::path& side : sides) {
    const std::string ending = PlainEnding(side);
    const size_t end = MayName(start, file.size(), side) ? file.size() : 0;
    for (size_t at = 0; at < end && !named.contains(side); at += kChunkSize) {
      if (AsText(input.Peek(at, kChunkSize + ending.size())).find(ending) != std::string::npos) {
        named.insert(side);
      }
    }
  }
  return named;
}

// Those of `sides` that this entry of the folder needs.
Paths NeededBy(const fs::directory_entry& entry, const fs::path& main, const Paths& sides) {
  std::error_code ignored;
  if (!entry.is_regular_file(ignored)) {
    return {};
  }
  for (const fs::path& side : sides) {
    if (entry.is_symlink(ignored) && fs::equivalent(entry, side, ignored)) {
      return {side};
    }
  }
  try {
    return Search(entry, sides);
  } catch (const Error&) {
    return entry.path().extension() == main.extension() ? sides : Paths();
  }
}

bool MatchesItsName(const fs::path& side) {
  try {
    CheckSideFile(side, OpenFile(side));
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Paths SideFilesBeside(const fs::path& main) {
  Paths sides;
  std::error_code ignored;
  for (const fs::directory_entry& entry : ListFolder(FolderOf(main)).value_or(Entries())) {
    if (!HashInName(entry).empty() && fs::is_regular_file(entry.symlink_status(ignored))) {
      sides.insert(entry);
    }
  }
  return sides;
}

Paths NamedBy(const fs::path& file, const Paths& sides) {
  try {
    return sides.empty() ? Paths() : Search(file, sides);
  } catch (const Error&) {
    return {};
  }
}

void RemoveUnused(const fs::path& main, const Paths& sides) {
  // A writer locks each side file that it shares until its main file is in place. So once the lock
  // is had, whatever names the file is in the folder.
  std::vector<Descriptor> locks;
  Paths unused;
  for (const fs::path& side : sides) {
    Descriptor file = OpenForReading(side);
    if (file.valid() && TryLock(file) && IsNamed(file, side)) {
      locks.push_back(std::move(file));
      unused.insert(side);
    }
  }
  const std::optional<Entries> entries = unused.empty() ? std::nullopt : ListFolder(FolderOf(main));
  if (!entries) {
    return;
  }
  for (const fs::directory_entry& entry : *entries) {
    for (const fs::path& side : unused.empty() ? Paths() : NeededBy(entry, main, unused)) {
      unused.erase(side);
    }
  }
  for (const fs::path& side : unused) {
    std::error_code ignored;
    if (MatchesItsName(side)) {
      fs::remove(side, ignored);
    }
  }
}

}  // namespace gconv
