#pragma once

#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include "archive/index.h"
#include "archive/source.h"
#include "files/descriptor.h"

// Each base of a folder's archives is hard-linked into a hidden folder there, where readers also
// look. It may then be deleted, renamed or saved over, and takes no room of its own until it is.

namespace gconv::archive {

class Reader;

inline constexpr std::string_view kLinkFolder = ".gconv-bases";

// Whether the archive was found in a hidden folder.
bool IsLink(const Source& source);

// The link to the base of `dependent`, or null.
std::shared_ptr<const Source> FindLink(const BaseReference& wanted, const Source& dependent);

// The bases that the archives in a folder name, each once.
struct FolderNeeds {
  std::vector<BaseReference> bases;
  bool complete = true;  // False if an archive could not be read, and so may need others.
};

// `left_out` is the name of a file to pass over.
FolderNeeds NeedsOf(const std::filesystem::path& folder,
                    const std::filesystem::path& left_out = {});

// One writer's use of a folder's links. No link is removed while any writer has added one and is
// still at work.
class BaseLinks {
 public:
  explicit BaseLinks(std::filesystem::path folder);
  BaseLinks(const BaseLinks&) = delete;
  BaseLinks& operator=(const BaseLinks&) = delete;

  // Removes the links that no archive in the folder needs.
  ~BaseLinks();

  // Links `base`, which fits `wanted`, and its own bases. Returns whether it could link them all.
  bool Add(const BaseReference& wanted, const Reader& base);

 private:
  bool Open();
  bool AddOne(const BaseReference& wanted, const Source& base);
  bool HideLike(const Source& base) const;
  bool TakesRoom() const;
  void RemoveUnused() const;

  std::filesystem::path folder_;
  std::filesystem::path hidden_;
  Descriptor lock_;  // The hidden folder, once a link is added.
};

}  // namespace gconv::archive
