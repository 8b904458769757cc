// Operators that reshape, reorder, repeat, join or split.

#include <algorithm>
#include <array>
#include <numeric>

#include "trace/rules/arguments.h"
#include "trace/rules/idioms.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

Results Identity(Call& call) {
  return call.Input(0);
}

Results ReshapeTo(Call& call) {
  const Value x = call.Input(0);
  Shape shape = call.KnownInts(1);
  const bool zero_copies = !call.Flag("allowzero");
  for (size_t axis = 0; axis < shape.size() && zero_copies; ++axis) {
    if (shape[axis] == 0) {
      shape[axis] = x.shape()[Axis(static_cast<int64_t>(axis), x.rank())];
    }
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    const int64_t rest = CheckedElementCount(shape).value_or(0);
    *open = rest > 0 && x.count() % rest == 0 ? x.count() / rest : -1;
  }
  return Reshape(x, shape);
}

Results Flatten(Call& call) {
  const Value x = call.Input(0);
  const int64_t given = call.Int("axis", 1);
  return AsMatrix(x, given == std::ssize(x.shape()) ? x.rank() : Axis(given, x.rank()));
}

Results Squeeze(Call& call) {
  const Value x = call.Input(0);
  const std::vector<size_t> axes =
      Axes(call.IntsOrInput("axes", 13, 1).value_or(Shape()), x.rank());
  Shape shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const bool listed = std::ranges::count(axes, axis) > 0;
    if (listed && x.shape()[axis] != 1) {
      Fail(ErrorCode::kInvalidInput, "cannot squeeze axis {} of {}", axis, ToString(x));
    }
    if (axes.empty() ? x.shape()[axis] != 1 : !listed) {
      shape.push_back(x.shape()[axis]);
    }
  }
  return Reshape(x, shape);
}

Results Unsqueeze(Call& call) {
  const Value x = call.Input(0);
  const Shape given = Required(call.IntsOrInput("axes", 13, 1), "axes");
  std::vector<size_t> axes = Axes(given, x.rank() + given.size());
  std::ranges::sort(axes);
  Shape shape = x.shape();
  for (const size_t axis : axes) {
    shape.insert(shape.begin() + static_cast<int64_t>(axis), 1);
  }
  return Reshape(x, shape);
}

Results Transpose(Call& call) {
  Shape reversed(call.Input(0).rank());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return Permute(call.Input(0), call.Ints("perm").value_or(reversed));
}

// An image's shape, and the side of the blocks that move between its channels and its pixels.
std::array<int64_t, 5> ReadBlocks(Call& call) {
  const Shape& shape = call.Input(0).shape();
  const int64_t block = call.Int("blocksize");
  if (shape.size() != 4 || block < 1 ||
      !CheckedElementCount(Shape{block, block, shape[2], shape[3]})) {
    Fail(ErrorCode::kInvalidInput, "{} has no blocks of {}", ToString(call.Input(0)), block);
  }
  return {shape[0], shape[1], shape[2], shape[3], block};
}

Results DepthToSpace(Call& call) {
  const auto [batch, channels, height, width, block] = ReadBlocks(call);
  const int64_t depth = channels / block / block;
  const Value x = call.Input(0);
  constexpr auto kDepthIsFirst = std::to_array<Choice<bool>>({{"DCR", false}, {"CRD", true}});
  const Value blocks =
      Choose(call, "mode", "DCR", kDepthIsFirst)
          ? Permute(Reshape(x, {batch, depth, block, block, height, width}), {0, 1, 4, 2, 5, 3})
          : Permute(Reshape(x, {batch, block, block, depth, height, width}), {0, 3, 4, 1, 5, 2});
  return Reshape(blocks, {batch, depth, height * block, width * block});
}

Results SpaceToDepth(Call& call) {
  const auto [batch, channels, height, width, block] = ReadBlocks(call);
  const Value blocks =
      Reshape(call.Input(0), {batch, channels, height / block, block, width / block, block});
  return Reshape(Permute(blocks, {0, 3, 5, 1, 2, 4}),
                 {batch, channels * block * block, height / block, width / block});
}

Results Expand(Call& call) {
  const Value x = call.Input(0);
  return BroadcastTo(x, prim::expr::BroadcastShapes(x.shape(), call.KnownInts(1)));
}

Results Tile(Call& call) {
  Value x = call.Input(0);
  const Shape repeats = call.KnownInts(1);
  if (repeats.size() != x.rank()) {
    Fail(ErrorCode::kInvalidInput, "cannot repeat {} by {}", ToString(x), gconv::ToString(repeats));
  }
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    x = InsertAxis(x, axis);
    Shape repeated = x.shape();
    repeated[axis] = repeats[axis];
    x = MergeAxes(BroadcastTo(x, repeated), axis);
  }
  return x;
}

Results Join(Call& call) {
  const std::vector<Value> parts = call.Inputs();
  return prim::expr::Concat(parts, Axis(call.Int("axis"), parts[0].rank()));
}

Results Split(Call& call) {
  const Value x = call.Input(0);
  const size_t axis = Axis(call.Int("axis", 0), x.rank());
  const int64_t extent = x.shape()[axis];
  const auto count = static_cast<int64_t>(call.output_count());
  const std::optional<Shape> sizes = call.IntsOrInput("split", 13, 1);
  const auto fail = [&] {
    Fail(ErrorCode::kInvalidInput, "cannot split an axis of {} into these {} parts", extent, count);
  };
  if (call.Int("num_outputs", count) != count || (sizes && std::ssize(*sizes) != count)) {
    fail();
  }
  std::vector<Value> parts;
  int64_t start = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t even = std::min((extent + count - 1) / count, extent - start);
    parts.push_back(Slice(x, axis, start, sizes ? (*sizes)[i] : even));
    start += parts.back().shape()[axis];
  }
  if (start != extent) {
    fail();
  }
  return parts;
}

}  // namespace

const RuleTable kShapeRules = {
    {"Concat", Join},
    {"DepthToSpace", DepthToSpace},
    {"Expand", Expand},
    {"Flatten", Flatten},
    {"Identity", Identity},
    {"Reshape", ReshapeTo},
    {"SpaceToDepth", SpaceToDepth},
    {"Split", Split},
    {"Squeeze", Squeeze},
    {"Tile", Tile},
    {"Transpose", Transpose},
    {"Unsqueeze", Unsqueeze},
};

}  // namespace gconv::trace
