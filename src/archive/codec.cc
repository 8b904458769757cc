#include "archive/codec.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <vector>

#include "archive/frames.h"
#include "archive/planes.h"
#include "base/dtype.h"

namespace gconv::archive {
namespace {

// The values of these two are stored.
enum class Transform : uint8_t {
  kNone,
  kRotateOne,  // A float's sign goes to the bottom, and its exponent fills the top byte.
  kRotateTwo,  // The exponent's highest bit follows, to make room for the mantissa's.
  kDifference,
  kSparse,  // The differences that are not 0, and the gaps between them.
};
enum class Method : uint8_t { kCopied, kPacked, kFrame };

constexpr size_t kHeadSize = 2;  // The width and the transform.

int Rotation(Transform transform) {
  return transform == Transform::kDifference ? 0 : static_cast<int>(transform);
}

// Fresh memory for each chunk would cost more in page faults than the coding does. Pages that are
// never touched cost nothing.
struct Workspace {
  std::array<std::byte, kChunkSize> planes;
  std::array<std::byte, kChunkSize> differences;
  std::array<std::byte, kChunkSize> changes;
  std::array<std::byte, kChunkSize> gaps;
  // Room for a whole encoding and two attempts at its last plane, which is at most one chunk.
  std::array<std::byte, 2 * kChunkSize + kChunkSize / 4> encoding;
};

Workspace& ThreadWorkspace() {
  thread_local const auto workspace = std::make_unique_for_overwrite<Workspace>();
  return *workspace;
}

// Whether any 8 bytes of a sample occur twice. A run of neighbours, and then steps as long as that
// run, are every distance apart, so they find a pattern of any period.
bool Repeats(Bytes chunk) {
  constexpr size_t kRun = 256;
  std::vector<uint64_t> sample;
  for (size_t i = 0; i < chunk.size() / sizeof(uint64_t); i += i < kRun ? 1 : kRun) {
    std::memcpy(&sample.emplace_back(), &chunk[i * sizeof(uint64_t)], sizeof(uint64_t));
  }
  std::ranges::sort(sample);
  return std::ranges::adjacent_find(sample) != sample.end();
}

enum class Texture { kNoise, kSkewed, kRuns };

// Judges a plane, whose bytes can take this many values, by a sample of them.
Texture Judge(Bytes plane, size_t values) {
  constexpr size_t kSample = 2048;
  std::array<uint32_t, 256> counts = {};
  size_t taken = 0;
  size_t equal_pairs = 0;
  size_t equal_neighbours = 0;
  for (size_t i = 1; i < plane.size(); i += plane.size() / kSample | 1) {
    equal_pairs += counts[static_cast<uint8_t>(plane[i])]++;
    equal_neighbours += plane[i] == plane[i - 1] ? 1 : 0;
    ++taken;
  }
  if (2 * equal_neighbours > taken) {
    return Texture::kRuns;
  }
  // With a tenth more equal pairs than noise has, entropy coding saves at most 0.14 bits a byte.
  const size_t pairs = taken * (taken - 1) / 2;
  return 10 * equal_pairs * values <= 11 * pairs ? Texture::kNoise : Texture::kSkewed;
}

// Writes the method and the bytes that store `plane` smallest, and returns the room that is left.
std::span<std::byte> EncodePlane(Bytes plane, bool packable, bool repeats,
                                 std::span<std::byte> room) {
  const std::span<std::byte> target = room.subspan(1);
  Method method = packable ? Method::kPacked : Method::kCopied;
  size_t size = packable ? PackedSize(plane.size()) : plane.size();
  const auto attempt = [&](Effort effort) {
    const std::span<std::byte> free = target.subspan(method == Method::kFrame ? size : 0);
    const std::optional<size_t> frame = EncodeFrame(plane, effort, free);
    if (frame && *frame < size) {
      if (method == Method::kFrame) {
        std::memcpy(target.data(), free.data(), *frame);
      }
      method = Method::kFrame;
      size = *frame;
    }
  };
  const Texture texture = Judge(plane, packable ? 128 : 256);
  if (texture != Texture::kNoise) {
    attempt(Effort::kEntropy);
  }
  if (repeats || texture == Texture::kRuns) {
    attempt(Effort::kMatches);
  }
  if (method == Method::kPacked) {
    Pack(plane, target.data());
  } else if (method == Method::kCopied) {
    std::memcpy(target.data(), plane.data(), plane.size());
  }
  room[0] = static_cast<std::byte>(method);
  return target.subspan(size);
}

// Returns the room that is left.
std::span<std::byte> EncodePlanes(Bytes elements, size_t width, Transform transform, bool repeats,
                                  std::span<std::byte> room) {
  Workspace& workspace = ThreadWorkspace();
  SplitPlanes(elements, width, Rotation(transform), workspace.planes.data());
  const size_t count = elements.size() / width;
  for (size_t plane = 0; plane < width; ++plane) {
    room = EncodePlane(Bytes(workspace.planes).subspan(plane * count, count),
                       plane == 0 && transform == Transform::kRotateTwo, repeats, room);
  }
  return room;
}

// The result is in the thread's workspace.
Bytes Encode(Bytes elements, size_t width, Transform transform, bool repeats) {
  const std::span<std::byte> encoding = ThreadWorkspace().encoding;
  encoding[0] = static_cast<std::byte>(width);
  encoding[1] = static_cast<std::byte>(transform);
  return {encoding.data(),
          EncodePlanes(elements, width, transform, repeats, encoding.subspan(kHeadSize)).data()};
}

// A gap of this much stands for as many unchanged elements, and no changed one.
constexpr size_t kLongGap = 255;

struct SparseCounts {
  uint32_t gaps = 0;
  uint32_t changes = 0;
};

// Fills the workspace's gaps and changes. Gives up once more than an eighth of the elements differ.
template <typename Element>
std::optional<SparseCounts> GatherChanges(Bytes differences, Workspace& workspace) {
  const size_t count = differences.size() / sizeof(Element);
  SparseCounts counts;
  size_t next = 0;
  for (size_t i = 0; i < count; ++i) {
    Element difference = 0;
    std::memcpy(&difference, &differences[i * sizeof(Element)], sizeof(Element));
    if (difference == 0) {
      continue;
    }
    if (counts.changes == count / 8) {
      return std::nullopt;
    }
    for (; i - next >= kLongGap; next += kLongGap) {
      workspace.gaps[counts.gaps++] = static_cast<std::byte>(kLongGap);
    }
    workspace.gaps[counts.gaps++] = static_cast<std::byte>(i - next);
    std::memcpy(&workspace.changes[counts.changes++ * sizeof(Element)], &difference,
                sizeof(Element));
    next = i + 1;
  }
  return counts;
}

// Calls `function` with a zero of the unsigned type that has this width.
template <typename Function>
auto WithUnsigned(size_t width, Function function) {
  if (width <= 2) {
    return width == 1 ? function(uint8_t{}) : function(uint16_t{});
  }
  return width == 4 ? function(uint32_t{}) : function(uint64_t{});
}

std::optional<Bytes> EncodeSparse(Bytes differences, size_t width) {
  Workspace& workspace = ThreadWorkspace();
  const std::optional<SparseCounts> counts = WithUnsigned(width, [&]<typename Element>(Element) {
    return GatherChanges<Element>(differences, workspace);
  });
  if (!counts || counts->changes == 0) {
    return std::nullopt;
  }
  workspace.encoding[0] = static_cast<std::byte>(width);
  workspace.encoding[1] = static_cast<std::byte>(Transform::kSparse);
  std::memcpy(&workspace.encoding[kHeadSize], &*counts, sizeof(SparseCounts));
  std::span<std::byte> room =
      std::span(workspace.encoding).subspan(kHeadSize + sizeof(SparseCounts));
  room = EncodePlane(Bytes(workspace.gaps).first(counts->gaps), false, false, room);
  room = EncodePlanes(Bytes(workspace.changes).first(counts->changes * width), width,
                      Transform::kDifference, false, room);
  return Bytes(workspace.encoding.data(), room.data());
}

Bytes EncodeAlone(Bytes chunk, DType dtype, size_t width) {
  if (width == 1 || !(IsFloat(dtype) || KindOf(dtype) == DTypeKind::kComplex)) {
    return Encode(chunk, width, Transform::kNone, true);
  }
  // The mantissa's highest bit depends on the exponent, and coding them together saves about 0.05
  // bits an element. That pays for a larger table only in a large chunk. It needs the exponent's
  // highest bit to be 0 throughout, as it is for numbers below 2.
  constexpr size_t kLargeChunk = size_t{64} << 10;
  const bool repeats = Repeats(chunk);
  const bool further = !repeats && chunk.size() >= kLargeChunk &&
                       (dtype == DType::kFloat32 || dtype == DType::kBFloat16) &&
                       (BitsInUse(chunk, width) >> (8 * width - 2) & 1) == 0;
  return Encode(chunk, width, further ? Transform::kRotateTwo : Transform::kRotateOne, repeats);
}

size_t WidthOf(DType dtype, size_t size) {
  const size_t width = ByteWidth(dtype) / (KindOf(dtype) == DTypeKind::kComplex ? 2 : 1);
  return width != 0 && size % width == 0 ? width : 1;
}

// Takes one plane off the front of `stored`. Returns where its bytes are, which is `room` unless
// they can be used as they lie, or null if it is malformed.
const std::byte* DecodePlane(Bytes& stored, std::span<std::byte> room) {
  if (stored.empty()) {
    return nullptr;
  }
  const auto method = static_cast<Method>(stored[0]);
  const Bytes rest = stored.subspan(1);
  std::optional<size_t> size;
  if (method == Method::kFrame) {
    size = DecodeFrame(rest, room);
  } else if (method < Method::kFrame) {
    size = method == Method::kPacked ? PackedSize(room.size()) : room.size();
  }
  if (!size || *size > rest.size()) {
    return nullptr;
  }
  if (method == Method::kPacked) {
    Unpack(rest.data(), room);
  }
  stored = rest.subspan(*size);
  return method == Method::kCopied ? rest.data() : room.data();
}

// Returns whether `stored` is exactly the planes of `elements`.
bool DecodePlanes(Bytes stored, size_t width, int rotation, std::span<std::byte> elements) {
  const std::span<std::byte> room = ThreadWorkspace().planes;
  const size_t count = elements.size() / width;
  std::array<const std::byte*, kMostPlanes> planes = {};
  for (size_t plane = 0; plane < width; ++plane) {
    planes[plane] = DecodePlane(stored, room.subspan(plane * count, count));
    if (planes[plane] == nullptr) {
      return false;
    }
  }
  MergePlanes(planes, width, rotation, elements);
  return stored.empty();
}

// `chunk` holds the base to begin with.
bool ApplySparse(Bytes stored, size_t width, std::span<std::byte> chunk) {
  SparseCounts counts;
  if (stored.size() < sizeof(counts)) {
    return false;
  }
  std::memcpy(&counts, stored.data(), sizeof(counts));
  stored = stored.subspan(sizeof(counts));
  const size_t count = chunk.size() / width;
  if (counts.changes == 0 || counts.changes > counts.gaps || counts.gaps > count) {
    return false;
  }
  Workspace& workspace = ThreadWorkspace();
  const std::byte* gaps = DecodePlane(stored, std::span(workspace.gaps).first(counts.gaps));
  std::span<std::byte> changes = std::span(workspace.changes).first(counts.changes * width);
  if (gaps == nullptr || !DecodePlanes(stored, width, 0, changes)) {
    return false;
  }
  size_t position = 0;
  for (const std::byte gap : Bytes(gaps, counts.gaps)) {
    position += static_cast<size_t>(gap);
    if (static_cast<size_t>(gap) == kLongGap) {
      continue;
    }
    if (position >= count || changes.empty()) {
      return false;
    }
    AddBack(changes.data(), width, chunk.subspan(position++ * width, width));
    changes = changes.subspan(width);
  }
  return changes.empty();
}

}  // namespace

size_t Compress(std::span<std::byte> chunk, DType dtype, Bytes base) {
  const size_t width = WidthOf(dtype, chunk.size());
  const std::span differences = std::span(ThreadWorkspace().differences).first(base.size());
  if (!base.empty()) {
    Subtract(chunk, base.data(), width, differences.data());
  }
  // A compressed chunk costs a copy, where a raw one is used in place.
  const size_t least_saving = 16 + chunk.size() / 32;
  size_t size = chunk.size();
  const auto keep_if_smaller = [&](Bytes encoding) {
    if (encoding.size() < size && encoding.size() + least_saving <= chunk.size()) {
      std::memcpy(chunk.data(), encoding.data(), encoding.size());
      size = encoding.size();
    }
  };
  keep_if_smaller(EncodeAlone(chunk, dtype, width));
  if (!base.empty()) {
    keep_if_smaller(Encode(differences, width, Transform::kDifference, Repeats(differences)));
    if (const std::optional<Bytes> sparse = EncodeSparse(differences, width)) {
      keep_if_smaller(*sparse);
    }
  }
  return size;
}

bool IsSparse(Bytes stored) {
  return stored.size() >= kHeadSize && static_cast<Transform>(stored[1]) == Transform::kSparse;
}

bool Decompress(Bytes stored, bool has_base, std::span<std::byte> chunk) {
  if (stored.size() < kHeadSize) {
    return false;
  }
  const auto width = static_cast<size_t>(stored[0]);
  const auto transform = static_cast<Transform>(stored[1]);
  if (!std::has_single_bit(width) || width > kMostPlanes || chunk.size() % width != 0 ||
      transform > (has_base ? Transform::kSparse : Transform::kRotateTwo)) {
    return false;
  }
  stored = stored.subspan(kHeadSize);
  if (transform == Transform::kSparse) {
    return ApplySparse(stored, width, chunk);
  }
  if (transform != Transform::kDifference) {
    return DecodePlanes(stored, width, Rotation(transform), chunk);
  }
  const std::span differences = std::span(ThreadWorkspace().differences).first(chunk.size());
  if (!DecodePlanes(stored, width, 0, differences)) {
    return false;
  }
  AddBack(differences.data(), width, chunk);
  return true;
}

}  // namespace gconv::archive
