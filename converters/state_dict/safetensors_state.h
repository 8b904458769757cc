#pragma once

#include "converters/safetensors/safetensors.h"
#include "files/loss.h"
#include "ir/module.h"

namespace gconv::state_dict {

// Each tensor has a storage of its own, until RestoreSharing.
ir::Module FromContents(safetensors::Contents contents);

// Every entry that safetensors can hold, and the metadata. The rest is reported.
safetensors::Contents ToContents(const ir::Module& module, const LossHandler& on_loss);

}  // namespace gconv::state_dict
