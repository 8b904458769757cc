// Wide accesses. One kernel serves every size and alignment: unless the host has seen that all
// packs are whole and aligned, each access looks at its own address.

template <typename Element, int kSize = kPackSize>
struct alignas(kSize * sizeof(Element) < kWidestAccess ? kSize * sizeof(Element) : kWidestAccess)
    Pack {
  Element elements[kSize];

  static __device__ const Pack& From(const Element& first) {
    return reinterpret_cast<const Pack&>(first);
  }
  static __device__ Pack& From(Element& first) { return reinterpret_cast<Pack&>(first); }

  __device__ Value<Element> operator[](int i) const { return Widen(elements[i]); }
};

// Converts `compute(i)` for each element i of a pack.
template <typename Element, int kSize = kPackSize, typename Compute>
__device__ Pack<Element, kSize> MakePack(Compute compute) {
  Pack<Element, kSize> pack;
#pragma unroll
  for (int i = 0; i < kSize; ++i) {
    pack.elements[i] = Convert<Element>(compute(i));
  }
  return pack;
}

// Where a pack lies, counted in elements.
struct Place {
  Address address;
  I64 offset;
  I64 remaining;  // In its line, from the pack's start. The pack is short if there are too few.
  I64 stride = 1;
};

template <typename Element>
__device__ bool IsWide(const Place& place) {
  const Address start = place.address + place.offset * sizeof(Element);
  return place.remaining >= kPackSize && place.stride == 1 && start % alignof(Pack<Element>) == 0;
}

// A short pack is filled with its first element, which is as safe to compute with as any.
template <typename Element, bool kEven = false>
__device__ Pack<Element> LoadPack(const Place& place) {
  const Element* first = &At<Element>(place.address, place.offset);
  if (kEven || IsWide<Element>(place)) {
    return Pack<Element>::From(*first);
  }
  Pack<Element> pack;
#pragma unroll
  for (int i = 0; i < kPackSize; ++i) {
    pack.elements[i] = first[i < place.remaining ? i * place.stride : 0];
  }
  return pack;
}

template <bool kEven = false, typename Element>
__device__ void StorePack(const Place& place, const Pack<Element>& pack) {
  Element* first = &At<Element>(place.address, place.offset);
  if (kEven || IsWide<Element>(place)) {
    Pack<Element>::From(*first) = pack;
    return;
  }
#pragma unroll
  for (int i = 0; i < kPackSize; ++i) {
    if (i < place.remaining) {
      first[i * place.stride] = pack.elements[i];
    }
  }
}

// Gives each thread its share of the packs of [lines, width], as `visit(line, column)`.
template <typename Visit>
__device__ void ForEachPack(I64 lines, I64 width, Visit visit) {
  const I64 packs = (width + kPackSize - 1) / kPackSize;
  ForEachItem(lines * packs, [&](I64 item) { visit(item / packs, item % packs * kPackSize); });
}
