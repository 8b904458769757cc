#pragma once

#include <bit>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

namespace gconv {

static_assert(std::endian::native == std::endian::little, "Stored tensors are used in place.");

using Bytes = std::span<const std::byte>;

inline Bytes AsBytes(std::string_view text) {
  return std::as_bytes(std::span(text));
}

inline std::string_view AsText(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Uninitialised memory, aligned to 64 bytes. Throws kDevice if there is not enough.
std::shared_ptr<std::byte> Allocate(size_t size);

// Storages are read, hashed and compressed in chunks of this size. The last may be shorter.
inline constexpr size_t kChunkSize = size_t{1} << 20;

// Fills `target` with the bytes from `offset` on. Several threads may call it at once.
using RangeReader = std::function<void(size_t offset, std::span<std::byte> target)>;

// A shared handle to immutable bytes, which are in memory or are read on demand, as from a file.
// Copies are cheap, and any thread may use one. The bytes have no particular alignment.
class Storage {
 public:
  Storage() = default;

  // `owner` keeps `bytes` alive.
  Storage(Bytes bytes, std::shared_ptr<const void> owner);

  static Storage Copy(Bytes bytes);

  // Allocates `size` bytes, and has `fill` write them.
  static Storage Build(size_t size, const std::function<void(std::span<std::byte>)>& fill);

  // A storage that calls `produce` to check or decode its bytes when they are first needed. If that
  // throws, so does every call of bytes(). Until then, Read uses `read` if it is given.
  static Storage Lazy(size_t size, std::function<Storage()> produce, RangeReader read = {});

  // A lazy storage that is produced by reading all of it.
  static Storage OnDemand(size_t size, const RangeReader& read);

  size_t size() const;

  // Brings the bytes into memory, where they stay for as long as the storage lives.
  Bytes bytes() const;

  // Whether Read goes to the bytes' source, since they are not in memory.
  bool on_demand() const;

  // Copies a range, which must be in bounds. Unlike bytes(), this does not keep an on-demand
  // storage in memory.
  void Read(size_t offset, std::span<std::byte> target) const;

  // Reads one chunk. `target` must have the size of that chunk.
  void ReadChunk(size_t chunk, std::span<std::byte> target) const;

  // A view of a range, which must be in bounds. It is read on demand if this storage is, and
  // otherwise shares its memory.
  Storage Slice(size_t offset, size_t length) const;

  // Equal for copies of one handle, and unique while any of them lives.
  const void* id() const { return state_.get(); }

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// The storage, or a copy of it if it is not aligned for every dtype. A lazy one is produced now.
Storage Aligned(const Storage& storage);

// The first `length` bytes, or as many as there are.
Storage Prefix(const Storage& storage, size_t length);

// The same bytes, in memory. If they have to be read, only the result keeps them.
Storage Loaded(const Storage& storage);

// The same bytes, but any access first calls `check`, until that has once returned normally.
Storage CheckedBy(const Storage& storage, std::function<void()> check);

}  // namespace gconv
