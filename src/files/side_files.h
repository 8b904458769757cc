#pragma once

#include <filesystem>
#include <list>
#include <span>
#include <string>
#include <string_view>

#include "base/storage.h"
#include "files/output_file.h"

// A side file is one that a main file names, such as its weights. Those that gconv writes have a
// hash of their content in their names, so an old main file keeps its own until it is replaced.

namespace gconv {

// The side files of one main file. None appears before it does.
class SideFiles {
 public:
  // Writes the concatenation of `parts`, and returns the name that it will have in the folder of
  // `main`: `<stem>.<content hash><extension>`. The extension has one dot, or no check finds the
  // hash.
  std::string Add(const std::filesystem::path& main, std::string_view stem,
                  std::string_view extension, std::span<const Storage> parts);

  // Writes the main file, names the side files, and then puts the main file in place. If that
  // fails, they are removed again. One that is there already is shared, and a different file of its
  // name is an error. Afterwards, removes those of earlier main files that nothing names any more.
  void CommitWith(const std::filesystem::path& main, std::span<const Storage> parts);

 private:
  struct Side {
    explicit Side(const std::filesystem::path& main) : file(main) {}

    OutputFile file;
    std::filesystem::path path;
  };

  void Commit(OutputFile& main);

  std::list<Side> sides_;
};

// The hash in the name of a side file, or nothing if it has none.
std::string HashInName(const std::filesystem::path& name);

// Throws kBadFile if a file's name has such a hash, and its content does not match.
void CheckSideFile(const std::filesystem::path& name, const Storage& content);

// Where the side file that `main` calls `location` lies. Once every link is followed, it must be
// within the folder of `main`, or the folder that `main` is itself a link into: download caches
// keep both as links into one store. Otherwise this throws kBadFile, with a message that continues
// the location: "which ...".
std::filesystem::path LocateSideFile(const std::filesystem::path& main,
                                     const std::string& location);

}  // namespace gconv
