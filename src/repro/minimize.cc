#include "repro/minimize.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_set>
#include <utility>

#include "repro/dependencies.h"
#include "repro/slice.h"

namespace gconv::repro {
namespace {

using Values = std::unordered_set<ir::ValueId>;

Values ReadBy(const DependencyGraph& whole, const Selection& selection) {
  Values read;
  for (const size_t part : selection) {
    read.insert(whole.parts()[part].reads.begin(), whole.parts()[part].reads.end());
  }
  return read;
}

class Minimizer {
 public:
  Minimizer(const DependencyGraph& whole, const std::function<bool(const Case&)>& fails)
      : whole_(whole), fails_(fails), best_(whole.parts().size()) {
    std::iota(best_.begin(), best_.end(), 0);
    originally_read_ = ReadBy(whole, best_);
    for (const ir::Result& result : whole.function().body().results) {
      returned_.insert(result.value);
    }
  }

  void Run() {
    for (size_t length = best_.size() / 2; length > 1;) {
      Sweep(length);
      length = std::min(length + 1, best_.size()) / 2;
    }
    while (Sweep(1)) {
    }
    // Even if no node can go, the inputs and weights that none reads may.
    if (best_.size() == whole_.parts().size()) {
      Try(best_);
    }
  }

 private:
  // Tries to remove each run of `length` nodes, and returns whether any was removed. It starts from
  // the end, where a node has no users.
  bool Sweep(size_t length) {
    const Selection before = best_;
    for (size_t end = before.size(); end > 0;) {
      const size_t start = end - std::min(length, end);
      Selection rest = best_;
      std::erase_if(rest,
                    [&](size_t part) { return before[start] <= part && part <= before[end - 1]; });
      rest = whole_.WithDependencies(std::move(rest));
      if (!rest.empty() && rest.size() < best_.size() && Try(rest)) {
        best_ = std::move(rest);
      }
      end = start;
    }
    return best_.size() < before.size();
  }

  bool Try(const Selection& selection) {
    if (!tried_.insert(selection).second) {
      return false;
    }
    // A value whose users are gone is returned, or a compiler would drop its node.
    const Values read = ReadBy(whole_, selection);
    std::vector<ir::ValueId> results = whole_.Returnable(selection);
    std::erase_if(results, [&](ir::ValueId id) {
      return !returned_.contains(id) && (read.contains(id) || !originally_read_.contains(id));
    });
    return fails_(Slice(whole_, selection, results));
  }

  const DependencyGraph& whole_;
  const std::function<bool(const Case&)>& fails_;
  Selection best_;
  Values originally_read_;
  Values returned_;
  std::set<Selection> tried_;
};

}  // namespace

void Minimize(const Case& original, const Runner& run,
              const std::function<bool(const Case&)>& fails) {
  DependencyGraph whole(original);
  FindPlaceholders(whole, run);
  Minimizer(whole, fails).Run();
}

}  // namespace gconv::repro
