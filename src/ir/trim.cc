#include "ir/trim.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "base/dtype.h"

namespace gconv::ir {
namespace {

// A tensor keeps its strides unless its gaps take more bytes than both this and its elements.
constexpr int64_t kToleratedGaps = int64_t{1} << 20;

struct Axis {
  int64_t stride;
  int64_t size;

  auto operator<=>(const Axis&) const = default;
};

// The bytes that a tensor views: runs of one length, which start at `begin` plus a step along each
// of the axes.
struct View {
  Tensor* tensor;
  int64_t begin;
  int64_t end;
  int64_t run;
  std::vector<Axis> axes;
};

// Views that overlap or touch, and so move together.
struct Cluster {
  int64_t begin;
  int64_t end;
  bool has_gaps = false;
  std::vector<View> views;
};

// One tensor's bytes, on their way to the trimmed storage.
struct Move {
  View view;
  Tensor source;
  int64_t target;
  bool closes_gaps;
};

View ViewOf(Tensor& tensor) {
  const int64_t width = ByteWidth(tensor.dtype);
  View view = {&tensor, tensor.offset * width, (tensor.offset + 1) * width, width};
  std::vector<Axis> axes;
  for (size_t i = 0; i < tensor.sizes.size(); ++i) {
    if (tensor.sizes[i] > 1) {
      axes.push_back({tensor.strides[i] * width, tensor.sizes[i]});
    }
  }
  std::ranges::sort(axes);
  for (const Axis& axis : axes) {
    const int64_t reach = (axis.size - 1) * axis.stride;
    view.end += reach;
    if (axis.stride <= view.run) {
      view.run += reach;
    } else {
      view.axes.push_back(axis);
    }
  }
  return view;
}

// Each starts at a multiple of `alignment`.
std::vector<Cluster> FindClusters(std::vector<View> views, int64_t alignment) {
  std::ranges::sort(views, {}, &View::begin);
  std::vector<Cluster> clusters;
  int64_t covered = 0;  // How far the last cluster is known to have no gap.
  for (View& view : views) {
    const int64_t aligned = view.begin / alignment * alignment;
    if (clusters.empty() || aligned > clusters.back().end) {
      clusters.push_back({aligned, aligned});
      covered = aligned;
    }
    Cluster& cluster = clusters.back();
    covered = view.begin <= covered ? std::max(covered, view.begin + view.run) : covered;
    cluster.end = std::max(cluster.end, view.end);
    cluster.has_gaps = covered < cluster.end;
    cluster.views.push_back(std::move(view));
  }
  return clusters;
}

// The tensor's sizes, with 1 along each axis on which it is expanded.
Shape DistinctSizes(const Tensor& tensor) {
  Shape sizes = tensor.sizes;
  for (size_t i = 0; i < sizes.size(); ++i) {
    sizes[i] = tensor.strides[i] == 0 ? 1 : sizes[i];
  }
  return sizes;
}

int64_t DistinctBytes(const Tensor& tensor) {
  return ByteCount(tensor.dtype, ElementCount(DistinctSizes(tensor)));
}

bool IsNearlyAllGaps(const Cluster& cluster) {
  const int64_t bytes = DistinctBytes(*cluster.views[0].tensor);
  const int64_t gaps = cluster.end - cluster.begin - bytes;
  return cluster.views.size() == 1 && gaps > std::max(bytes, kToleratedGaps);
}

void CloseGaps(Tensor& tensor) {
  const Shape dense = ContiguousStrides(DistinctSizes(tensor));
  for (size_t i = 0; i < dense.size(); ++i) {
    tensor.strides[i] = tensor.strides[i] == 0 ? 0 : dense[i];
  }
}

void CopyRuns(std::span<const Axis> axes, int64_t run, const std::byte* from, std::byte* to) {
  if (axes.empty()) {
    std::memcpy(to, from, run);
    return;
  }
  for (int64_t i = 0; i < axes.back().size; ++i) {
    const int64_t step = i * axes.back().stride;
    CopyRuns(axes.first(axes.size() - 1), run, from + step, to + step);
  }
}

Storage CopyViewedBytes(const Storage& source, std::span<const Move> moves, int64_t size) {
  return Storage::Build(size, [&](std::span<std::byte> bytes) {
    std::ranges::fill(bytes, std::byte{0});
    for (const auto& [view, tensor, target, closes_gaps] : moves) {
      const Storage viewed = Loaded(source.Slice(view.begin, view.end - view.begin));
      const std::byte* first = viewed.bytes().data();
      if (closes_gaps) {
        const Array dense =
            GatherStrided(tensor.dtype, first, DistinctSizes(tensor), tensor.strides);
        std::ranges::copy(dense.data.bytes(), bytes.begin() + target);
      } else {
        CopyRuns(view.axes, view.run, first, bytes.data() + target);
      }
    }
  });
}

// Puts the clusters end to end, and points their tensors there.
Storage Pack(const Storage& source, const std::vector<Cluster>& clusters, int64_t alignment) {
  std::vector<Move> moves;
  int64_t size = 0;
  for (const Cluster& cluster : clusters) {
    const int64_t start = (size + alignment - 1) / alignment * alignment;
    const bool closes_gaps = IsNearlyAllGaps(cluster);
    for (const View& view : cluster.views) {
      const int64_t target = closes_gaps ? start : start + view.begin - cluster.begin;
      moves.push_back({view, *view.tensor, target, closes_gaps});
      view.tensor->offset = target / ByteWidth(view.tensor->dtype);
    }
    Tensor& first = *cluster.views[0].tensor;
    size = start + (closes_gaps ? DistinctBytes(first) : cluster.end - cluster.begin);
    if (closes_gaps) {
      CloseGaps(first);
    }
  }
  if (clusters.size() == 1 && !clusters[0].has_gaps) {
    return source.Slice(clusters[0].begin, size);
  }
  return Storage::Lazy(size, [=] { return CopyViewedBytes(source, moves, size); });
}

void Trim(Storage& storage, std::span<Tensor* const> tensors) {
  std::vector<View> views;
  int64_t alignment = 1;
  for (Tensor* tensor : tensors) {
    if (ByteWidth(tensor->dtype) == 0) {
      return;  // Strings and sub-byte elements are never views.
    }
    alignment = std::max<int64_t>(alignment, ByteWidth(tensor->dtype));
    if (ElementCount(tensor->sizes) > 0) {
      views.push_back(ViewOf(*tensor));
    }
  }
  const std::vector<Cluster> clusters = FindClusters(std::move(views), alignment);
  if (clusters.size() == 1 && !clusters[0].has_gaps &&
      std::cmp_equal(clusters[0].end - clusters[0].begin, storage.size())) {
    return;
  }
  for (Tensor* tensor : tensors) {
    tensor->offset = ElementCount(tensor->sizes) > 0 ? tensor->offset : 0;
  }
  storage = Pack(storage, clusters, alignment);
}

}  // namespace

void TrimStorages(State& state) {
  std::vector<std::vector<Tensor*>> tensors(state.storages.size());
  for (Tensor& tensor : state.tensors) {
    if (tensor.storage) {
      tensors[Index(*tensor.storage)].push_back(&tensor);
    }
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].empty()) {  // Otherwise it is a kernel's or a file's.
      Trim(state.storages[static_cast<StorageId>(i)], tensors[i]);
    }
  }
}

void DropUnusedEntries(Module& module) {
  std::vector<EntryId*> references;
  std::set<TensorId> used;
  for (Function& function : module.functions) {
    for (Graph& graph : function.graphs) {
      for (Weight& weight : graph.weights) {
        references.push_back(&weight.entry);
        used.insert(module.state.entries[weight.entry].tensor);
      }
    }
  }
  std::vector<EntryId> renumbered;
  for (const Entry& entry : std::exchange(module.state.entries, {})) {
    renumbered.push_back(used.contains(entry.tensor) ? module.state.entries.Add(entry) : EntryId());
  }
  for (EntryId* id : references) {
    *id = renumbered[Index(*id)];
  }
}

void DropUnusedStorages(Module& module) {
  std::vector<StorageId*> references;
  for (Tensor& tensor : module.state.tensors) {
    if (tensor.storage) {
      references.push_back(&*tensor.storage);
    }
  }
  for (Kernel& kernel : module.kernels) {
    references.push_back(&kernel.code);
  }
  for (File& file : module.files) {
    references.push_back(&file.contents);
  }
  std::map<StorageId, StorageId> renumbered;
  for (const StorageId* id : references) {
    renumbered[*id];
  }
  const auto storages = std::exchange(module.state.storages, {});
  for (auto& [before, after] : renumbered) {
    after = module.state.storages.Add(storages[before]);
  }
  for (StorageId* id : references) {
    *id = renumbered.at(*id);
  }
}

}  // namespace gconv::ir
