#include "standin/memory.h"

#include <cstring>

#include <sys/mman.h>

#include "standin/capture.h"
#include "standin/violation.h"

namespace gconv::standin {
namespace {

constexpr size_t kAddressSpace = size_t{1} << 38;

void* Apply(size_t size, int protection) {
  void* pages = mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  Require(pages != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY, "cannot reserve {} bytes", size);
  return pages;
}

size_t WholeGranules(size_t size) {
  return (size + kGranule - 1) / kGranule * kGranule;
}

}  // namespace

Memory::Access::Access(Memory& memory) : memory_(memory) {
  if (memory_.accesses_++ == 0) {
    mprotect(memory_.base_, memory_.top_, PROT_READ | PROT_WRITE);
  }
}

Memory::Access::~Access() {
  if (--memory_.accesses_ == 0) {
    mprotect(memory_.base_, memory_.top_, PROT_NONE);
  }
}

Memory::Memory()
    : base_(static_cast<std::byte*>(Apply(kAddressSpace, PROT_NONE))),
      limits_(static_cast<Address*>(
          Apply(kAddressSpace / kGranule * sizeof(Address), PROT_READ | PROT_WRITE))) {}

Address Memory::Allocate(size_t size) {
  const size_t span = WholeGranules(size) + kGranule;
  Require(span <= kAddressSpace - top_, CUDA_ERROR_OUT_OF_MEMORY, "every address has been used");
  const Address address = range().begin + top_;
  top_ += span;
  mprotect(Pointer(address), size, PROT_READ | PROT_WRITE);
  std::memset(Pointer(address), 0xff, size);
  mprotect(Pointer(address), size, PROT_NONE);
  SetLimits(address, size, address + size);
  sizes_[address] = size;
  used_ += size;
  return address;
}

void Memory::Free(Address address) {
  const auto entry = sizes_.extract(address);
  Require(!entry.empty(), CUDA_ERROR_INVALID_VALUE, "{:#x} is not an allocation", address);
  madvise(Pointer(address), WholeGranules(entry.mapped()), MADV_DONTNEED);
  SetLimits(address, entry.mapped(), 0);
  used_ -= entry.mapped();
}

int64_t Memory::FreeAll() {
  const int64_t count = std::ssize(sizes_);
  while (!sizes_.empty()) {
    Free(sizes_.begin()->first);
  }
  return count;
}

bool Memory::Holds(Range bytes) const {
  const Address offset = bytes.begin - range().begin;
  const Address limit = offset < kAddressSpace ? limits_[offset / kGranule] : 0;
  return bytes.begin < limit && bytes.size <= limit - bytes.begin;
}

std::byte* Memory::Resolve(Address address, size_t size) const {
  NoteUse({address, size});
  Require(Holds({address, size}), CUDA_ERROR_INVALID_VALUE,
          "{} bytes at {:#x} are not within an allocation", size, address);
  return Pointer(address);
}

Range Memory::range() const {
  return {reinterpret_cast<Address>(base_), kAddressSpace};
}

void Memory::SetLimits(Address address, size_t size, Address limit) {
  for (size_t offset = 0; offset < size; offset += kGranule) {
    limits_[(address - range().begin + offset) / kGranule] = limit;
  }
}

std::byte* Memory::Pointer(Address address) const {
  return base_ + (address - range().begin);
}

}  // namespace gconv::standin
