#include "archive/planes.h"

#include <algorithm>
#include <cstring>

#include "base/vectorised.h"

namespace gconv::archive {
namespace {

template <typename Word>
constexpr int kBits = 8 * sizeof(Word);

template <typename Word>
[[gnu::always_inline]] inline Word Load(const std::byte* elements, size_t i) {
  Word word = 0;
  std::memcpy(&word, elements + i * sizeof(Word), sizeof(Word));
  return word;
}

template <typename Word>
[[gnu::always_inline]] inline void Store(Word word, std::byte* elements, size_t i) {
  std::memcpy(elements + i * sizeof(Word), &word, sizeof(Word));
}

// Each loop is a struct, so that one function can choose the width for all of them.
struct SplitLoop {
  template <typename Word>
  [[gnu::always_inline]] static void Run(size_t count, const std::byte* __restrict elements,
                                         int rotation, std::byte* __restrict planes) {
    const int back = (kBits<Word> - rotation) % kBits<Word>;
    for (size_t i = 0; i < count; ++i) {
      const auto word = Load<Word>(elements, i);
      const auto rotated = static_cast<Word>(word << rotation | word >> back);
      for (size_t plane = 0; plane < sizeof(Word); ++plane) {
        planes[plane * count + i] = static_cast<std::byte>(rotated >> (8 * plane));
      }
    }
  }
};

struct MergeLoop {
  template <typename Word>
  [[gnu::always_inline]] static void Run(size_t count,
                                         std::array<const std::byte*, kMostPlanes> planes,
                                         int rotation, std::byte* __restrict elements) {
    const int back = (kBits<Word> - rotation) % kBits<Word>;
    for (size_t i = 0; i < count; ++i) {
      Word word = 0;
      for (size_t plane = 0; plane < sizeof(Word); ++plane) {
        word |= static_cast<Word>(planes[plane][i]) << (8 * plane);
      }
      Store(static_cast<Word>(word >> rotation | word << back), elements, i);
    }
  }
};

struct SubtractLoop {
  template <typename Word>
  [[gnu::always_inline]] static void Run(size_t count, const std::byte* __restrict elements,
                                         const std::byte* __restrict base,
                                         std::byte* __restrict differences) {
    for (size_t i = 0; i < count; ++i) {
      const auto step = static_cast<Word>(Load<Word>(elements, i) - Load<Word>(base, i));
      Store(static_cast<Word>(step << 1 ^ -(step >> (kBits<Word> - 1))), differences, i);
    }
  }
};

struct AddLoop {
  template <typename Word>
  [[gnu::always_inline]] static void Run(size_t count, const std::byte* __restrict differences,
                                         std::byte* __restrict elements) {
    for (size_t i = 0; i < count; ++i) {
      const auto folded = Load<Word>(differences, i);
      const auto step = static_cast<Word>(folded >> 1 ^ -(folded & 1));
      Store(static_cast<Word>(Load<Word>(elements, i) + step), elements, i);
    }
  }
};

struct UnionLoop {
  template <typename Word>
  [[gnu::always_inline]] static uint64_t Run(size_t count, const std::byte* elements) {
    Word all = 0;
    for (size_t i = 0; i < count; ++i) {
      all |= Load<Word>(elements, i);
    }
    return all;
  }
};

template <typename Loop, typename... Arguments>
[[gnu::always_inline]] inline auto RunAtWidth(size_t width, size_t size, Arguments... arguments) {
  switch (width) {
    case 1:
      return Loop::template Run<uint8_t>(size, arguments...);
    case 2:
      return Loop::template Run<uint16_t>(size / 2, arguments...);
    case 4:
      return Loop::template Run<uint32_t>(size / 4, arguments...);
    default:
      return Loop::template Run<uint64_t>(size / 8, arguments...);
  }
}

[[GCONV_VECTORISED]] void Split(const std::byte* elements, size_t size, size_t width, int rotation,
                                std::byte* planes) {
  RunAtWidth<SplitLoop>(width, size, elements, rotation, planes);
}

[[GCONV_VECTORISED]] void Merge(const std::array<const std::byte*, kMostPlanes>& planes,
                                size_t size, size_t width, int rotation, std::byte* elements) {
  RunAtWidth<MergeLoop>(width, size, planes, rotation, elements);
}

// The bytes of the last eighth give a bit to each of the seven eighths before them.
[[GCONV_VECTORISED]] void SpreadLastEighth(const std::byte* __restrict plane, size_t eighth,
                                           std::byte* __restrict packed) {
  for (size_t part = 0; part < 7; ++part) {
    const auto bit = static_cast<std::byte>(2 << part);
    for (size_t i = 0; i < eighth; ++i) {
      const bool set = (plane[7 * eighth + i] & bit) != std::byte{0};
      packed[part * eighth + i] = plane[part * eighth + i] | static_cast<std::byte>(set);
    }
  }
}

[[GCONV_VECTORISED]] void GatherLastEighth(const std::byte* __restrict packed, size_t eighth,
                                           std::byte* __restrict plane) {
  for (size_t i = 0; i < 7 * eighth; ++i) {
    plane[i] = packed[i] & std::byte{0xfe};
  }
  for (size_t i = 0; i < eighth; ++i) {
    uint8_t bits = 0;
    for (size_t part = 7; part-- > 0;) {
      bits = 2 * (bits + (static_cast<uint8_t>(packed[part * eighth + i]) & 1));
    }
    plane[7 * eighth + i] = std::byte{bits};
  }
}

}  // namespace

void SplitPlanes(Bytes elements, size_t width, int rotation, std::byte* planes) {
  Split(elements.data(), elements.size(), width, rotation, planes);
}

void MergePlanes(const std::array<const std::byte*, kMostPlanes>& planes, size_t width,
                 int rotation, std::span<std::byte> elements) {
  Merge(planes, elements.size(), width, rotation, elements.data());
}

// These three are as quick as the cache on any instruction set.
void Subtract(Bytes elements, const std::byte* base, size_t width, std::byte* differences) {
  RunAtWidth<SubtractLoop>(width, elements.size(), elements.data(), base, differences);
}

void AddBack(const std::byte* differences, size_t width, std::span<std::byte> elements) {
  RunAtWidth<AddLoop>(width, elements.size(), differences, elements.data());
}

uint64_t BitsInUse(Bytes elements, size_t width) {
  return RunAtWidth<UnionLoop>(width, elements.size(), elements.data());
}

void Pack(Bytes plane, std::byte* packed) {
  const size_t eighth = plane.size() / 8;
  SpreadLastEighth(plane.data(), eighth, packed);
  std::copy_n(plane.data() + 8 * eighth, plane.size() % 8, packed + 7 * eighth);
}

void Unpack(const std::byte* packed, std::span<std::byte> plane) {
  const size_t eighth = plane.size() / 8;
  GatherLastEighth(packed, eighth, plane.data());
  std::copy_n(packed + 7 * eighth, plane.size() % 8, plane.data() + 8 * eighth);
}

}  // namespace gconv::archive
