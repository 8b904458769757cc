#include "runtime/slot.h"

#include <utility>

#include "trace/containers.h"

namespace gconv::runtime {

Slot::Slot(Array array)
    : contents_(std::make_shared<Contents>(
          Contents{{array.dtype, std::move(array.shape)}, std::move(array.data)})) {}

Slot::Slot(prim::TensorType type, schedule::Memory memory)
    : contents_(
          std::make_shared<Contents>(Contents{std::move(type), std::nullopt, std::move(memory)})) {}

Slot Slot::Folded(Array array) {
  Slot slot(std::move(array));
  slot.folded_ = true;
  return slot;
}

Slot Slot::Sequence(std::vector<Slot> elements) {
  // A loop may read each element in turn, and must not be planned for the contents of each.
  for (Slot& element : elements) {
    element.Require(Kind::kTensor);
    element.folded_ = false;
  }
  Slot slot(Kind::kSequence);
  slot.length_ = elements.size();
  slot.elements_ = std::make_shared<std::vector<Slot>>(std::move(elements));
  return slot;
}

Slot Slot::Unfolded() const {
  Slot slot = *this;
  slot.folded_ = false;
  return slot;
}

const Storage& Slot::BytesOnHost(schedule::Backend& backend) const {
  auto& [type, host, device, torn] = tensor();
  if (!host) {
    host = backend.Download(device, ByteCount(type.dtype, ElementCount(type.shape)));
  }
  return *host;
}

Array Slot::OnHost(schedule::Backend& backend) const {
  return {type().dtype, type().shape, BytesOnHost(backend)};
}

void Slot::UploadOver(Slot earlier, schedule::Backend& backend) const {
  const std::shared_ptr<Contents> old = std::move(earlier.contents_);
  if (old.use_count() == 1 && old->device.use_count() == 1 && old->host && old->type == type()) {
    tensor().device = backend.Reupload(old->device, old->host->bytes(), BytesOnHost(backend));
  }
}

const schedule::Memory& Slot::OnDevice(schedule::Backend& backend) const {
  Contents& contents = tensor();
  if (contents.device == nullptr && contents.host->size() > 0) {
    contents.device = backend.Upload(*contents.host);
  }
  return contents.device;
}

Array Slot::Take(schedule::Backend& backend) && {
  const bool shared = tensor().host || contents_.use_count() > 1;
  Array array = OnHost(backend);
  if (shared) {
    array.data = Storage::Copy(array.data.bytes());
  }
  contents_.reset();
  return array;
}

Slot Slot::Unshared(schedule::Backend& backend) && {
  const bool shared = tensor().host || contents_.use_count() > 1;
  return shared ? Slot(std::move(*this).Take(backend)) : Unfolded();
}

bool Slot::SharesMemoryWith(const Slot& other) const {
  return contents_ == other.contents_ ||
         (tensor().device != nullptr && tensor().device == other.tensor().device);
}

size_t Slot::length() const {
  Require(Kind::kSequence);
  return length_;
}

Slot Slot::Element(size_t position) const {
  Require(Kind::kSequence);
  return (*elements_)[position];
}

std::vector<Slot> Slot::Elements() const {
  const auto count = static_cast<ptrdiff_t>(length());
  return {elements_->begin(), elements_->begin() + count};
}

Slot Slot::Appended(const Slot& element) const {
  element.Require(Kind::kTensor);
  const size_t count = length();
  Slot longer = count == elements_->size() ? *this : Sequence(Elements());
  longer.elements_->push_back(element.Unfolded());
  ++longer.length_;
  return longer;
}

Slot::Contents& Slot::tensor() const {
  Require(Kind::kTensor);
  return *contents_;
}

void Slot::Require(Kind kind) const {
  if (kind_ != kind) {
    trace::FailOnKind(kind, kind_);
  }
}

}  // namespace gconv::runtime
