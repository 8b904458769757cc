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

// The size of each piece of a storage but its last, which may be shorter.
inline constexpr size_t kPieceSize = size_t{1} << 20;

// Fills `target` with the piece that has this number. Several threads may call it at once.
using PieceReader = std::function<void(size_t piece, std::span<std::byte> target)>;

// A shared handle to immutable bytes: a piece of a mapped file, or of the heap. Copies are cheap,
// and any thread may use one. The bytes have no particular alignment.
class Storage {
 public:
  Storage() = default;

  // `owner` keeps `bytes` alive.
  Storage(Bytes bytes, std::shared_ptr<const void> owner);

  // As the constructor, for bytes that lie in a read-only mapping of a file.
  static Storage Mapped(Bytes bytes, std::shared_ptr<const void> owner);

  static Storage Copy(Bytes bytes);

  // Allocates `size` bytes, and has `fill` write them.
  static Storage Build(size_t size, const std::function<void(std::span<std::byte>)>& fill);

  // Bytes that `produce` checks or decodes when they are first asked for. If it throws, so does
  // bytes(), every time. Until they are produced, ReadPiece uses `read_piece`, if there is one.
  static Storage Lazy(size_t size, std::function<Storage()> produce, PieceReader read_piece = {});

  size_t size() const;
  Bytes bytes() const;

  // Copies one piece, whose size `target` has. It suits a reader that only passes the bytes on,
  // since a storage that can be read in pieces is then never whole in memory.
  void ReadPiece(size_t piece, std::span<std::byte> target) const;

  // Shares a range of the bytes, which must lie within them. A lazy storage is produced now.
  Storage Slice(size_t offset, size_t length) const;

  // Says that a range will not be read soon. If it lies in a mapped file, its whole pages stop
  // counting as this process's memory until they are read again.
  void Evict(size_t offset, size_t length) const;

  // Equal for copies of one handle, and unique while any of them lives.
  const void* id() const { return state_.get(); }

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// The storage, or a copy of it if it is not aligned for every dtype. A lazy one is produced now.
Storage Aligned(const Storage& storage);

}  // namespace gconv
