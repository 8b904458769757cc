#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "archive/archive.h"
#include "archive/header.h"
#include "archive/index.h"

namespace gconv::archive {

// How many bases an archive may have beneath it. Reading recurses through them.
inline constexpr size_t kLongestChain = 1000;

// The archive that another is a difference from.
struct Base {
  explicit Base(const Archive& archive);

  std::shared_ptr<const Reader> reader;
  std::vector<Storage> storages;  // Its ContentStorages.
};

// An open archive. Any thread may use one.
class Reader {
 public:
  // `dependents` are the index hashes of the archives that this one is being opened as a base for.
  static Archive Open(std::shared_ptr<const Source> source, std::vector<uint64_t> dependents);

  const std::shared_ptr<const Source>& source() const { return source_; }
  const Header& header() const { return header_; }
  const Layout& layout() const { return layout_; }

  // The parts in which a newer writer put something that this reader skipped.
  const std::set<std::string>& extended() const { return extended_; }

  // Null if there is none. The first call finds it, and its own bases.
  const Base* base() const;

  // Its base, then the base of that, and so on.
  std::vector<const Reader*> Bases() const;

  // Copies the chunk's stored bytes, and returns whether they match their hash.
  bool ReadStored(const StoredChunk& chunk, std::span<std::byte> target) const;

  // For messages: what the storage holds, and where it is.
  std::string Describe(size_t storage) const;

  [[noreturn]] void FailDamaged(std::string_view parts) const;

 private:
  // Something with a name that a storage holds the bytes of.
  struct Owner {
    std::string_view kind;
    std::string name;
  };

  static Storage LazyStorage(const std::shared_ptr<const Reader>& reader, size_t storage);
  void FindOwners(const ir::Module& module);

  Storage ReadStorage(size_t storage) const;
  void ReadRange(size_t storage, size_t offset, std::span<std::byte> target) const;
  void ReadChunk(size_t storage, size_t number, std::span<std::byte> target) const;

  // The base's storage that this one was stored against, or an empty one.
  Storage Counterpart(size_t storage) const;

  std::shared_ptr<const Source> source_;
  std::vector<uint64_t> lineage_;  // The dependents' index hashes, then this archive's.
  Header header_;
  Layout layout_;
  std::set<std::string> extended_;
  std::vector<std::vector<Owner>> owners_;  // By storage. A duplicate's are its original's.

  mutable std::mutex base_mutex_;
  mutable std::optional<Base> base_;
  mutable std::exception_ptr base_error_;  // Searching again could mean hashing again.
};

// The base that an archive refers to, if any. This reads no more of it than it must.
std::optional<BaseReference> BaseNamedBy(const Source& source);

// Whether this names something within a folder, and so cannot lead out of it.
bool IsBareFileName(std::string_view name);

// Looks beside `dependent`, among its folder's links, then in the folders of GMOD_BASE_PATH.
// `lineage` has the index hashes
// of `dependent` and of those that depend on it, none of which can be its base.
Base FindBase(const BaseReference& wanted, const Source& dependent,
              const std::vector<uint64_t>& lineage);

}  // namespace gconv::archive
