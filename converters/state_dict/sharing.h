#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "files/loss.h"
#include "ir/module.h"

// Safetensors gives every name bytes of its own. So a tie or a view is written as a copy, which any
// reader can use, and a note in the metadata lets gconv join the two again:
//
//   {"head.weight": {"of": "table.weight"}, "row": {"of": "matrix", "offset": 8, "strides": [1]}}

namespace gconv::state_dict {

inline constexpr std::string_view kSharingKey = "gconv.shared";

// The note for these entries, which are dense, if any of them share memory. A view is noted in
// terms of an entry that is all of its storage. Without such an entry, views that overlap are a
// loss.
std::optional<std::string> DescribeSharing(const ir::State& state,
                                           std::span<const ir::Entry> entries,
                                           const LossHandler& on_loss);

// Takes the note out of the metadata of a module that has nothing but entries, and acts on it.
// Another tool may have changed the tensors and kept the note, so only those that still agree are
// joined.
void RestoreSharing(ir::Module& module);

}  // namespace gconv::state_dict
