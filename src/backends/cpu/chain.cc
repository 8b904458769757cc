#include "backends/cpu/chain.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

#include "backends/cpu/instruction_sets.h"

namespace gconv::cpu {
namespace {

// The elements after the last whole vector are taken one at a time.
struct OneLane : VectorTypes<sizeof(float)> {
  static void Splat(Words& result, uint32_t word) { result[0] = word; }
  static void Round(Floats& x) { x[0] = std::nearbyint(x[0]); }
  static void LoadBytes(Ints& result, const void* source) {
    result[0] = *static_cast<const uint8_t*>(source);
  }
  static void StoreBytes(void* target, const Ints& x) { *static_cast<uint8_t*>(target) = x[0]; }
};

// NOLINTBEGIN(modernize-avoid-c-arrays): a template argument would lose a vector's attribute.
template <typename Isa, int Count>
class Strip {
 public:
  // Runs all the whole strips from element `first` on, and returns the next.
  static int64_t RunFrom(const Chain& chain, int64_t first) {
    for (; first + Count * kLanes <= chain.count; first += Count * kLanes) {
      Strip strip(chain, first);
      for (const ChainLink& link : chain.links) {
        strip.Apply(link);
      }
      strip.Store(chain);
    }
    return first;
  }

 private:
  using Floats = Isa::Floats;
  using Ints = Isa::Ints;
  using Words = Isa::Words;
  static constexpr int64_t kLanes = Isa::kLanes;

  Strip(const Chain& chain, int64_t first) : first_(first) {
    const std::byte* const source = chain.source;
    if (chain.from == DType::kFloat32) {
      ForEach([&](Floats& x, int64_t at) {
        Floats loaded;
        std::memcpy(&loaded, source + at * sizeof(float), sizeof(loaded));
        x = loaded;
      });
      return;
    }
    const int32_t sign = chain.from == DType::kInt8 ? 0x80 : 0;
    ForEach([&](Floats& x, int64_t at) {
      Ints bytes;
      Isa::LoadBytes(bytes, source + at);
      FromBytes(x, bytes, sign);
    });
  }

  static void FromBytes(Floats& x, const Ints& bytes, int32_t sign) {
    Words splat;
    Isa::Splat(splat, sign);
    const auto signs = reinterpret_cast<Ints>(splat);
    x = __builtin_convertvector((bytes ^ signs) - signs, Floats);
  }

  template <typename Visit>
  void ForEach(Visit visit) {
    Unroll<Count>([&](int i) { visit(values_[i], first_ + i * kLanes); });
  }

  template <typename Combine>
  void With(const ChainLink& link, Combine combine) {
    const float* const operand = link.operand;
    if (link.is_scalar) {
      Words bits;
      Isa::Splat(bits, std::bit_cast<uint32_t>(*operand));
      ForEach([&](Floats& x, int64_t) { combine(x, reinterpret_cast<Floats>(bits)); });
    } else {
      ForEach([&](Floats& x, int64_t at) {
        Floats y;
        std::memcpy(&y, operand + at, sizeof(y));
        combine(x, y);
      });
    }
  }

  void Apply(const ChainLink& link) {
    using enum ChainLink::Kind;
    switch (link.kind) {
      case kAdd:
        return With(link, [](Floats& x, const Floats& y) { x += y; });
      case kSub:
        return With(link, [](Floats& x, const Floats& y) { x -= y; });
      case kMul:
        return With(link, [](Floats& x, const Floats& y) { x *= y; });
      case kDiv:
        return With(link, [](Floats& x, const Floats& y) { x /= y; });
      case kMin:
        return With(link, [](Floats& x, const Floats& y) { x = x >= y ? y : x; });
      case kMax:
        return With(link, [](Floats& x, const Floats& y) { x = x <= y ? y : x; });
      case kRound:
        return ForEach([](Floats& x, int64_t) { Isa::Round(x); });
      case kThroughUInt8:
      case kThroughInt8:
        return ForEach([sign = link.kind == kThroughInt8 ? 0x80 : 0](Floats& x, int64_t) {
          FromBytes(x, __builtin_convertvector(x, Ints) & 0xff, sign);
        });
    }
  }

  void Store(const Chain& chain) {
    std::byte* const target = chain.target;
    if (chain.to == DType::kFloat32) {
      ForEach([&](const Floats& x, int64_t at) {
        const Floats value = x;
        std::memcpy(target + at * sizeof(float), &value, sizeof(value));
      });
    } else {
      ForEach([&](const Floats& x, int64_t at) {
        Isa::StoreBytes(target + at, __builtin_convertvector(x, Ints));
      });
    }
  }

  int64_t first_;
  Floats values_[Count];
};
// NOLINTEND(modernize-avoid-c-arrays)

template <typename Isa>
void RunChain(const Chain& chain) {
  int64_t next = Strip<Isa, 4 * Isa::kVectors>::RunFrom(chain, 0);
  next = Strip<Isa, 2>::RunFrom(chain, next);
  Strip<OneLane, 1>::RunFrom(chain, next);
}

}  // namespace

std::span<const ChainLoop> ChainLoops() {
  static const std::vector<ChainLoop> loops = [] {
    std::vector<ChainLoop> usable;
    ForEachFloatIsa(
        [&]<typename Isa>(Isa) { usable.push_back(Isa::template Run<RunChain<Isa>, Chain>); });
    return usable;
  }();
  return loops;
}

}  // namespace gconv::cpu
