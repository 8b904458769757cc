#pragma once

#include <string>
#include <string_view>

#include "converters/state_dict/pickle.h"
#include "converters/state_dict/pickled_tensors.h"
#include "ir/module.h"

// What torch.save pickled, as a module. Each tensor is an entry, named by the keys and positions
// that lead to it, with dots between them. Unless that says everything, as it does for a flat dict
// of tensors, the whole tree is also the extra state of one submodule, the root, of
// kCheckpointType. An object that is neither a tensor nor plain data is skipped: in its place is a
// Symbol, with the name of its class or of the function that would make it.

namespace gconv::state_dict {

inline constexpr std::string_view kCheckpointType = "checkpoint";

// The metadata that holds the `_metadata` of state dicts, as JSON, by each module's dotted path.
// Those that say only what every module does by default are left out.
inline constexpr std::string_view kVersionsKey = "torch.state_dict_metadata";

// The module is verified.
ir::Module ReadPickledState(const Pickle& pickle, StorageSource source);

// How the key at this position of its dict is written in a dotted name.
std::string KeyText(const ir::Datum& key, size_t position);

}  // namespace gconv::state_dict
