#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "archive/placement.h"
#include "base/storage.h"
#include "ir/module.h"

// The FlatBuffer of schema/gmod.fbs. Only the functions here see the generated code.

namespace gconv::archive {

// Safely below FlatBuffers' 2 GiB, which its builder does not enforce.
inline constexpr size_t kLargestIndex = 2'000'000'000;

inline constexpr std::string_view kBaseFeature = "base";
inline constexpr std::string_view kCheckpointFeature = "checkpoint";
inline constexpr std::string_view kDuplicatesFeature = "duplicates";
inline constexpr std::string_view kFilesFeature = "files";
inline constexpr std::string_view kGradientsFeature = "gradients";
inline constexpr std::string_view kMethodsFeature = "methods";
inline constexpr std::string_view kModuleTreeFeature = "module-tree";
inline constexpr std::string_view kSparseFeature = "sparse";
inline constexpr std::string_view kCompressionFeature = "zstd-planes";
inline constexpr std::array kKnownFeatures = {
    kBaseFeature,    kCheckpointFeature, kDuplicatesFeature, kFilesFeature,      kGradientsFeature,
    kMethodsFeature, kModuleTreeFeature, kSparseFeature,     kCompressionFeature};

// Stands in a node's outputs for one that is left out.
inline constexpr uint32_t kNoValue = UINT32_MAX;

// The schema's Base.
struct BaseReference {
  std::string file_name;
  std::string content_id;
  uint64_t index_hash = 0;
};

// The schema's History.
struct History {
  std::optional<BaseReference> previous;
  std::optional<uint64_t> first_index_hash;
};

// What the index holds besides the module.
struct Layout {
  std::vector<std::string> features;
  std::vector<Placement> placements;  // One for each of the module's storages.
  std::optional<BaseReference> base;
  std::optional<History> history;
};

struct DecodedIndex {
  ir::Module module;  // With no storages, and not yet verified.
  Layout layout;
  std::set<std::string> extended;  // The tables that have fields from a newer schema.
};

// Throws kUnsupported if the index would be too large.
Storage EncodeIndex(const ir::Module& module, const Layout& layout);

// Takes time and memory in proportion to the size of `index`, whatever it holds. Throws kBadFile
// if its structure is wrong, and kUnsupported if it requires a feature that is not known.
DecodedIndex DecodeIndex(Bytes index);

// The base alone, which takes far less time, and is known whatever features the index requires.
std::optional<BaseReference> DecodeBaseReference(Bytes index);

}  // namespace gconv::archive
