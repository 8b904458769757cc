// Placing the largest buffers first packs best, but its cost grows with the number of pairs that
// are live together. Placing them in order of time is always quick. The smaller result is kept.

#include "schedule/arena.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "base/error.h"

namespace gconv::schedule {
namespace {

// A buffer of the arena, and the first and last steps that touch it.
struct LiveRange {
  size_t buffer;
  size_t size;
  size_t first;
  size_t last;
};

struct Placement {
  std::vector<size_t> offsets;  // One for each live range.
  size_t size = 0;

  void Put(size_t range, size_t offset, size_t length) {
    if (length > SIZE_MAX / 2 - offset) {
      Fail(ErrorCode::kDevice, "out of memory: the intermediate tensors fill the address space");
    }
    offsets[range] = offset;
    size = std::max(size, offset + length);
  }
};

// Returns the live ranges in the order that they begin.
std::vector<LiveRange> FindLiveRanges(const Schedule& schedule) {
  constexpr size_t kAlignment = 256;
  std::vector<LiveRange> ranges;
  std::vector<std::optional<size_t>> range_of(schedule.buffers.size());
  for (size_t step = 0; step < schedule.steps.size(); ++step) {
    const auto touch = [&](const View& view) {
      const Buffer& buffer = schedule.buffers[view.buffer];
      if (buffer.space != Space::kArena) {
        return;
      }
      if (!range_of[view.buffer]) {
        range_of[view.buffer] = ranges.size();
        const size_t padded = (buffer.size + kAlignment - 1) / kAlignment * kAlignment;
        ranges.push_back({view.buffer, padded, step, step});
      }
      ranges[*range_of[view.buffer]].last = step;
    };
    std::ranges::for_each(schedule.steps[step].inputs, touch);
    touch(schedule.steps[step].output);
  }
  return ranges;
}

// Best-fit allocation from an unbounded range of offsets.
class FreeList {
 public:
  size_t Take(size_t size) {
    const auto fit = by_size_.lower_bound({size, 0});
    if (fit == by_size_.end()) {
      return std::exchange(top_, top_ + size);
    }
    const auto [length, begin] = *fit;
    Erase(by_begin_.find(begin));
    if (length > size) {
      Insert(begin + size, length - size);
    }
    return begin;
  }

  void Release(size_t begin, size_t size) {
    if (const auto after = by_begin_.find(begin + size); after != by_begin_.end()) {
      size += after->second;
      Erase(after);
    }
    const auto next = by_begin_.lower_bound(begin);
    const auto before = next == by_begin_.begin() ? by_begin_.end() : std::prev(next);
    if (before != by_begin_.end() && before->first + before->second == begin) {
      begin = before->first;
      size += before->second;
      Erase(before);
    }
    if (begin + size == top_) {
      top_ = begin;
    } else {
      Insert(begin, size);
    }
  }

 private:
  void Insert(size_t begin, size_t size) {
    by_begin_.emplace(begin, size);
    by_size_.emplace(size, begin);
  }

  void Erase(std::map<size_t, size_t>::iterator gap) {
    by_size_.erase({gap->second, gap->first});
    by_begin_.erase(gap);
  }

  std::map<size_t, size_t> by_begin_;
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t top_ = 0;  // Everything from here on is free.
};

Placement PlaceInOrderOfTime(const std::vector<LiveRange>& ranges) {
  Placement placement = {std::vector<size_t>(ranges.size())};
  FreeList free_list;
  std::multimap<size_t, size_t> live;  // By last step.
  for (size_t i = 0; i < ranges.size(); ++i) {
    for (; !live.empty() && live.begin()->first < ranges[i].first; live.erase(live.begin())) {
      free_list.Release(placement.offsets[live.begin()->second], ranges[live.begin()->second].size);
    }
    placement.Put(i, free_list.Take(ranges[i].size), ranges[i].size);
    live.emplace(ranges[i].last, i);
  }
  return placement;
}

// Lists, for each live range, the others that overlap it. Gives up if there are too many pairs.
std::optional<std::vector<std::vector<size_t>>> FindOverlaps(const std::vector<LiveRange>& ranges) {
  constexpr size_t kPairsPerRange = 64;
  size_t budget = kPairsPerRange * ranges.size();
  std::vector<std::vector<size_t>> overlaps(ranges.size());
  for (size_t i = 0; i < ranges.size(); ++i) {
    for (size_t j = i + 1; j < ranges.size() && ranges[j].first <= ranges[i].last; ++j) {
      if (budget-- == 0) {
        return std::nullopt;
      }
      overlaps[i].push_back(j);
      overlaps[j].push_back(i);
    }
  }
  return overlaps;
}

Placement PlaceLargestFirst(const std::vector<LiveRange>& ranges,
                            const std::vector<std::vector<size_t>>& overlaps) {
  const auto rank = [&](size_t i) { return std::pair(SIZE_MAX - ranges[i].size, i); };
  std::vector<size_t> order(ranges.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, rank);

  Placement placement = {std::vector<size_t>(ranges.size())};
  std::vector<std::pair<size_t, size_t>> taken;  // Begin and end.
  for (const size_t i : order) {
    taken.clear();
    for (const size_t other : overlaps[i]) {
      if (rank(other) < rank(i)) {
        taken.emplace_back(placement.offsets[other], placement.offsets[other] + ranges[other].size);
      }
    }
    std::ranges::sort(taken);
    size_t offset = 0;
    for (const auto& [begin, end] : taken) {
      offset = begin >= offset + ranges[i].size ? offset : std::max(offset, end);
    }
    placement.Put(i, offset, ranges[i].size);
  }
  return placement;
}

}  // namespace

void LayOutArena(Schedule& schedule) {
  const std::vector<LiveRange> ranges = FindLiveRanges(schedule);
  Placement best = PlaceInOrderOfTime(ranges);
  if (const auto overlaps = FindOverlaps(ranges)) {
    if (Placement other = PlaceLargestFirst(ranges, *overlaps); other.size < best.size) {
      best = std::move(other);
    }
  }
  for (size_t i = 0; i < ranges.size(); ++i) {
    schedule.buffers[ranges[i].buffer].place = best.offsets[i];
  }
  schedule.arena_size = best.size;
}

}  // namespace gconv::schedule
