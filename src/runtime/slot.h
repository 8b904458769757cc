#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/array.h"
#include "ir/ids.h"
#include "schedule/backend.h"
#include "trace/traced.h"

namespace gconv::runtime {

// A value between segments: a tensor, a sequence of tensors, or an optional that holds nothing. An
// optional that holds something is that thing. Asking one kind for another's parts throws
// kInvalidInput.
//
// A tensor is on the host, the device or both, and crosses over when asked to. Copies share what
// has crossed.
class Slot {
 public:
  using Kind = trace::ValueKind;

  explicit Slot(Array array);
  Slot(prim::TensorType type, schedule::Memory memory);

  // A weight or the result of constant folding, which later segments may fold in turn.
  static Slot Folded(Array array);
  static Slot Sequence(std::vector<Slot> elements);
  static Slot Nothing() { return Slot(Kind::kNothing); }

  Kind kind() const { return kind_; }
  bool folded() const { return folded_; }

  // The same value, but not to be folded. For one that changes from one iteration of a loop to the
  // next.
  Slot Unfolded() const;

  const prim::TensorType& type() const { return tensor().type; }
  const Storage& BytesOnHost(schedule::Backend& backend) const;
  Array OnHost(schedule::Backend& backend) const;
  const schedule::Memory& OnDevice(schedule::Backend& backend) const;

  // If nothing else refers to the device's copy of `earlier`, this tensor takes it over, and only
  // the bytes that differ cross. `earlier` must own those that it has on the host.
  void UploadOver(Slot earlier, schedule::Backend& backend) const;

  // The elements, in memory that nothing else refers to. Those that a segment computed are handed
  // over if this is their last holder, and any others are copied.
  Array Take(schedule::Backend& backend) &&;

  // The same value in memory that nothing else refers to, so that it may be written in place.
  Slot Unshared(schedule::Backend& backend) &&;

  bool SharesMemoryWith(const Slot& other) const;

  // A tensor is torn if a call failed while it wrote it in place. Every copy then says so.
  void MarkTorn() const { tensor().torn = true; }
  bool torn() const { return tensor().torn; }

  size_t length() const;
  Slot Element(size_t position) const;
  std::vector<Slot> Elements() const;

  // It takes constant time to lengthen a sequence that has not been lengthened before.
  Slot Appended(const Slot& element) const;

 private:
  struct Contents {
    prim::TensorType type;
    std::optional<Storage> host;
    schedule::Memory device;
    bool torn = false;
  };

  explicit Slot(Kind kind) : kind_(kind) {}

  Contents& tensor() const;
  void Require(Kind kind) const;

  Kind kind_ = Kind::kTensor;
  bool folded_ = false;
  std::shared_ptr<Contents> contents_;
  // A sequence is the first `length_` of these. Longer ones may share them.
  std::shared_ptr<std::vector<Slot>> elements_;
  size_t length_ = 0;
};

// Arguments, with gaps where some are left out.
using Slots = std::vector<std::optional<Slot>>;

// The values that exist so far in one call of a function. Weights are not among them.
using Frame = std::unordered_map<ir::ValueId, Slot>;

}  // namespace gconv::runtime
