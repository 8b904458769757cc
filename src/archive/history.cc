#include "archive/history.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "archive/archive.h"
#include "archive/reader.h"
#include "base/error.h"
#include "base/text.h"
#include "files/output_file.h"
#include "files/temporary_path.h"

namespace gconv::archive {
namespace {

namespace fs = std::filesystem;

void Summarize(const Archive& archive, Step& step) {
  const Layout& layout = archive.reader->layout();
  const History history = layout.history.value_or(History());
  for (const Placement& placement : layout.placements) {
    step.raw_bytes += placement.size;
    step.stored_bytes += placement.stored_size();
  }
  step.index_hash = archive.reader->header().index_hash;
  step.identity = history.first_index_hash.value_or(step.index_hash);
  step.base = layout.base;
  step.previous = history.previous ? history.previous : layout.base;
  step.metadata = archive.module.notes.metadata;
}

// An archive may have been given any name, and a file that is named as one may be damaged.
std::optional<Step> ReadStep(const fs::directory_entry& entry) {
  std::error_code ignored;
  if (entry.is_symlink(ignored) || !entry.is_regular_file(ignored) || IsTemporaryName(entry)) {
    return std::nullopt;
  }
  Step step = {entry.path(), entry.last_write_time(ignored), entry.file_size(ignored)};
  bool is_archive = step.path.extension() == ".gmod";
  try {
    const auto source = LocalSource(std::make_shared<InputFile>(step.path));
    is_archive = is_archive || (source->size() >= kHeaderSize &&
                                Recognizes(Prefix(source->contents(), kHeaderSize).bytes()));
    if (is_archive) {
      Summarize(Open(source), step);
    }
  } catch (const Error& error) {
    step.problem = error.what();
  }
  return is_archive ? std::optional(std::move(step)) : std::nullopt;
}

// Times may be equal, or out of order after a copy.
std::vector<Step> EachAfterItsPrevious(std::vector<Step> steps) {
  std::map<uint64_t, size_t> positions;
  for (size_t i = 0; i < steps.size(); ++i) {
    positions.emplace(steps[i].index_hash, i);
    positions.emplace(steps[i].identity, i);
  }
  std::vector<Step> ordered;
  std::vector<bool> is_taken(steps.size());
  for (size_t last = 0; last < steps.size(); ++last) {
    const auto start = std::ssize(ordered);
    for (size_t at = last; !is_taken[at];) {
      is_taken[at] = true;
      const std::optional<BaseReference>& previous =
          ordered.emplace_back(std::move(steps[at])).previous;
      if (const auto found = previous ? positions.find(previous->index_hash) : positions.end();
          found != positions.end()) {
        at = found->second;
      }
    }
    std::reverse(ordered.begin() + start, ordered.end());
  }
  return ordered;
}

}  // namespace

std::vector<Step> ListSteps(const fs::path& folder) {
  const std::optional<Entries> entries = ListFolder(folder);
  if (!entries) {
    Fail(ErrorCode::kBadFile, "cannot list {} as a folder", Escape(folder.string()));
  }
  std::vector<Step> steps;
  for (const fs::directory_entry& entry : *entries) {
    if (std::optional<Step> step = ReadStep(entry)) {
      steps.push_back(*std::move(step));
    }
  }
  std::ranges::sort(steps, {}, [](const Step& step) { return std::tie(step.time, step.path); });
  return EachAfterItsPrevious(std::move(steps));
}

}  // namespace gconv::archive
