#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/storage.h"
#include "files/loss.h"
#include "ir/module.h"

// Files of weights alone, as modules with state and no graph. docs/reference/formats.md says what
// is kept. Each reader returns a verified module whose storages are slices of the files. Damage
// throws kBadFile, and whatever gconv does not read throws kUnsupported.

namespace gconv::state_dict {

ir::Module ReadSafetensors(const Storage& file, const std::filesystem::path& path);
void WriteSafetensors(const ir::Module& module, const std::filesystem::path& path,
                      const LossHandler& on_loss);

// What torch.save writes, as a zip file or in the form before that, even if it is cut short.
bool RecognizesTorchFile(const Storage& file);
ir::Module ReadTorchFile(const Storage& file, const std::filesystem::path& path);

// The objects that ReadTorchFile skipped, each described as in `"args" (argparse.Namespace)`.
std::vector<std::string> SkippedObjects(const ir::Module& module);

// The JSON that lists the shards of a model, which are either of the above.
bool RecognizesIndex(const Storage& file);
ir::Module ReadShards(const Storage& file, const std::filesystem::path& path);

inline constexpr std::string_view kIndexEnding = ".safetensors.index.json";
inline constexpr uint64_t kShardSize = 5'000'000'000;

// The name of `path` has kIndexEnding. A shard passes `shard_size` only if one tensor does.
void WriteShards(const ir::Module& module, const std::filesystem::path& path,
                 const LossHandler& on_loss, uint64_t shard_size = kShardSize);

}  // namespace gconv::state_dict
