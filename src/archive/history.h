#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "archive/index.h"

// A run is a sequence of archives, each saved with the one before it as `base`. It is known from
// their indexes alone.

namespace gconv::archive {

// What an archive's index says of its place in a run.
struct Step {
  std::filesystem::path path;
  std::filesystem::file_time_type time;
  uint64_t file_bytes = 0;
  uint64_t raw_bytes = 0;
  uint64_t stored_bytes = 0;
  uint64_t index_hash = 0;
  uint64_t identity = 0;  // The index hash that it was first written with.
  std::optional<BaseReference> base;
  std::optional<BaseReference> previous;  // The base too, unless the writer chose another.
  decltype(ir::Notes::metadata) metadata;
  std::string problem;  // If it cannot be read, the only other members set are the first three.
};

// The archives in a folder, without symbolic links. Each comes after the one that it follows, and
// otherwise they are in the order of their times. Throws kBadFile if it cannot be listed.
std::vector<Step> ListSteps(const std::filesystem::path& folder);

// The names of a folder's archives, by what pruning does to them.
struct Pruning {
  std::vector<std::string> kept;
  std::vector<std::string> rewritten;  // Those of the kept that are made to stand alone.
  std::vector<std::string> forks;      // Those of the kept that several others follow.
  std::vector<std::string> removed;
};

// Decides as docs/reference/history.md says, and changes nothing. Throws kBadFile if an archive
// cannot be read, since it might need any other.
Pruning PlanPruning(const std::filesystem::path& folder, size_t keep);

// Whenever this stops, each kept archive can be read, and pruning again finishes the work.
void Prune(const std::filesystem::path& folder, const Pruning& plan);

}  // namespace gconv::archive
