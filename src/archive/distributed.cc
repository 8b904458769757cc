#include "archive/distributed.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "archive/archive.h"
#include "archive/reader.h"
#include "base/error.h"
#include "base/multi_index.h"
#include "base/ranges.h"
#include "base/text.h"
#include "ir/verify.h"

namespace gconv::archive {
namespace {

void RequireWellFormed(bool holds) {
  if (!holds) {
    Fail(ErrorCode::kBadFile, "it is no distributed checkpoint, or its index is malformed");
  }
}

template <typename T>
const T& Expect(const ir::Datum& datum) {
  RequireWellFormed(datum.Is<T>());
  return std::get<T>(datum);
}

const ir::Datum& ItemAt(const ir::Datum& list, int64_t position) {
  const std::vector<ir::Datum>& items = Expect<ir::Collection>(list).items;
  RequireWellFormed(position >= 0 && position < std::ssize(items));
  return items[position];
}

const ir::Datum& ItemFor(const ir::Datum& dict, std::string_view key) {
  const std::vector<ir::Datum>& keys = Expect<ir::Collection>(dict).keys;
  return ItemAt(dict, std::ranges::find(keys, ir::Datum(std::string(key))) - keys.begin());
}

Shape ShapeOf(const ir::Datum& list) {
  return MapTo<int64_t>(Expect<ir::Collection>(list).items, Expect<int64_t>);
}

// A file says what it is by its root's type, which for a shard is its own name.
const ir::Datum& ContentsOf(const ir::State& state, std::string_view kind) {
  RequireWellFormed(state.submodules.size() == 1 && state.submodules[0].type_name == kind &&
                    state.submodules[0].extra_state);
  return *state.submodules[0].extra_state;
}

struct Block {
  Shape offsets;
  Array array;
};

void CopyBlock(const Block& block, const Shape& shape, std::span<std::byte> whole) {
  const size_t width = ByteWidth(block.array.dtype);
  const Shape strides = ContiguousStrides(shape);
  const auto place = [&](const Shape& index) {
    return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
  };
  const size_t row_size = block.array.shape.back() * width;
  const std::byte* row = block.array.data.bytes().data();
  ForEachIndex(std::span(block.array.shape).first(shape.size() - 1), [&](const Shape& index) {
    std::copy_n(row, row_size, whole.data() + (place(block.offsets) + place(index)) * width);
    row += row_size;
  });
}

Array Assemble(DType dtype, const Shape& shape, std::vector<Block> blocks) {
  const std::optional<int64_t> total = CheckedElementCount(shape);
  RequireWellFormed(total.has_value());
  int64_t missing = *total;
  for (const auto& [offsets, array] : blocks) {
    RequireWellFormed(array.dtype == dtype && offsets.size() == shape.size() &&
                      array.shape.size() == shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      RequireWellFormed(offsets[axis] >= 0 && offsets[axis] <= shape[axis] - array.shape[axis]);
    }
    missing -= ElementCount(array.shape);
    RequireWellFormed(missing >= 0);
  }
  if (missing != 0) {
    Fail(ErrorCode::kBadFile, "the shards lack {} elements of a tensor of {}", missing,
         ToString(shape));
  }
  if (blocks.size() == 1) {
    return blocks[0].array;
  }
  RequireWellFormed(ByteWidth(dtype) > 0 && dtype != DType::kString);
  const size_t size = ByteCount(dtype, *total);
  const auto fill = [shape, blocks = std::move(blocks)](std::span<std::byte> whole) {
    std::ranges::fill(whole, std::byte{});
    for (const Block& block : blocks) {
      CopyBlock(block, shape, whole);
    }
  };
  return {dtype, shape, Storage::Lazy(size, [=] { return Storage::Build(size, fill); })};
}

// Puts `value` at a path of keys and positions, making the dicts and lists on the way.
void Insert(ir::Datum& tree, const std::vector<ir::Datum>& path, ir::Datum value,
            int64_t& spare_positions) {
  RequireWellFormed(!path.empty() && std::ssize(path) < ir::kMaxNesting);
  ir::Datum* at = &tree;
  for (const ir::Datum& key : path) {
    const auto kind = key.Is<int64_t>() ? ir::CollectionKind::kList : ir::CollectionKind::kDict;
    if (at->Is<ir::None>()) {
      *at = ir::Collection{kind};
    }
    RequireWellFormed(Expect<ir::Collection>(*at).kind == kind);
    auto& parent = std::get<ir::Collection>(*at);
    int64_t position = std::ranges::find(parent.keys, key) - parent.keys.begin();
    if (key.Is<int64_t>()) {
      position = std::get<int64_t>(key);
      RequireWellFormed(position >= 0 && position - std::ssize(parent.items) < spare_positions);
      spare_positions -= std::max<int64_t>(position - std::ssize(parent.items), 0);
    } else if (position == std::ssize(parent.keys)) {
      parent.keys.push_back(key);
    }
    parent.items.resize(std::max<size_t>(parent.items.size(), position + 1));
    at = &parent.items[position];
  }
  *at = std::move(value);
}

class Joiner {
 public:
  explicit Joiner(std::shared_ptr<const Source> index) : index_(std::move(index)) {}

  ir::State Join(const ir::Datum& index) && {
    // The planner has flattened the tree, and says where each item was.
    std::map<std::string, std::vector<ir::Datum>> paths;
    const auto* planner = ItemFor(index, "planner").As<ir::Collection>();
    for (size_t i = 0; planner != nullptr && i < planner->keys.size(); ++i) {
      paths[Expect<std::string>(planner->keys[i])] =
          Expect<ir::Collection>(planner->items[i]).items;
    }
    const auto& items = Expect<ir::Collection>(ItemFor(index, "items"));
    ir::Datum tree = ir::Collection{ir::CollectionKind::kDict};
    int64_t spare_positions = int64_t{1} << 20;  // That lists may skip.
    for (size_t i = 0; i < items.keys.size(); ++i) {
      const auto& name = Expect<std::string>(items.keys[i]);
      const bool is_tensor = Expect<ir::Collection>(items.items[i]).keys.size() > 1;
      Insert(tree, paths.try_emplace(name, 1, items.keys[i]).first->second,
             is_tensor ? JoinTensor(name, items.items[i])
                       : CopyObject(ItemFor(items.items[i], "place")),
             spare_positions);
    }
    joined_.submodules.push_back({.type_name = "gconv.checkpoint", .attributes = std::move(tree)});
    return std::move(joined_);
  }

 private:
  // The shard's state, and the item in it.
  std::pair<const ir::State&, const ir::Datum&> Find(const ir::Datum& place) {
    const auto& name = Expect<std::string>(ItemAt(place, 0));
    RequireWellFormed(IsBareFileName(name));
    const auto [shard, is_new] = shards_.try_emplace(name);
    if (is_new) {
      const std::shared_ptr<const Source> source = index_->Beside(name);
      if (source == nullptr) {
        Fail(ErrorCode::kBadFile, "{} is missing", Escape(name));
      }
      shard->second = WithContext(Escape(name), [&] { return Open(source).module.state; });
    }
    return {shard->second,
            ItemAt(ContentsOf(shard->second, name), Expect<int64_t>(ItemAt(place, 1)))};
  }

  ir::Datum CopyObject(const ir::Datum& place) {
    const auto found = Find(place);
    ir::Datum copy = found.second;
    ir::ForEachLeaf<ir::TensorId>(
        copy, [&](ir::TensorId& id) { id = AddTensor(joined_, ToArray(found.first, id)); });
    return copy;
  }

  ir::Datum JoinTensor(const std::string& name, const ir::Datum& item) {
    std::vector<Block> blocks;
    for (const ir::Datum& chunk : Expect<ir::Collection>(ItemFor(item, "chunks")).items) {
      const auto [shard, tensor] = Find(ItemAt(chunk, 2));
      Block block = {ShapeOf(ItemAt(chunk, 0)), ToArray(shard, Expect<ir::TensorId>(tensor))};
      if (block.array.data.size() != 0) {
        blocks.push_back(std::move(block));
      }
    }
    const ir::TensorId id =
        AddTensor(joined_, Assemble(Expect<DType>(ItemFor(item, "dtype")),
                                    ShapeOf(ItemFor(item, "size")), std::move(blocks)));
    joined_.entries.Add({name, id, ir::EntryKind::kBuffer});
    return id;
  }

  std::shared_ptr<const Source> index_;
  std::map<std::string, ir::State> shards_;
  ir::State joined_;
};

}  // namespace

ir::Module JoinShards(const std::shared_ptr<const Source>& index) {
  const ir::Module stored = Open(index).module;
  ir::Module joined = {.state =
                           Joiner(index).Join(ContentsOf(stored.state, "gconv.distributed.Index"))};
  joined.producers = stored.producers;
  ir::Verify(joined);
  return joined;
}

}  // namespace gconv::archive
