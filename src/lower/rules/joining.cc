// Operators that take or give a list of tensors.

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/error.h"
#include "lower/emitter.h"
#include "lower/rearrange.h"
#include "lower/reduce.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

std::vector<Value> Parts(Call& call) {
  return PromoteTensors(call.Tensors(0, "tensors"));
}

// A part with nothing along `axis` is left out, and so is one of shape [0] whatever the rank.
Value Joined(const std::vector<Value>& parts, int64_t axis) {
  std::vector<Value> kept = parts;
  std::erase_if(kept, [&](Value part) { return part.size(part.rank() == 1 ? 0 : axis) == 0; });
  return kept.empty() ? *std::ranges::max_element(parts, {}, &Value::rank) : Concat(kept, axis);
}

Results Cat(Call& call) {
  return Joined(Parts(call), call.Int(1, "dim", 0));
}

Results Stack(Call& call) {
  const int64_t axis = call.Int(1, "dim", 0);
  std::vector<Value> parts = Parts(call);
  for (Value& part : parts) {
    part = Unsqueeze(part, {axis});
  }
  return Concat(parts, axis);
}

// NumPy's way of raising a rank to 1, 2 or 3.
Value AtLeast(Value x, int64_t rank) {
  while (x.rank() < rank) {
    x = Unsqueeze(x, {x.rank() == 2 ? 2 : 0});
  }
  return x;
}

template <int kRank>
Results AtLeastRank(Call& call) {
  return AtLeast(call.Self(), kRank);
}

// hstack, vstack and dstack.
template <int kRank, int kAxis>
Results StackAlong(Call& call) {
  std::vector<Value> parts = Parts(call);
  for (Value& part : parts) {
    part = AtLeast(part, kRank);
  }
  return Joined(parts, std::min<int64_t>(kAxis, parts[0].rank() - 1));
}

std::vector<Value> Pieces(Value x, int64_t axis, const std::vector<Value>& sizes) {
  if (sizes.size() == 1) {
    return {x};
  }
  return Op(sizes.size(), "Split", {x, Pack(x.emitter(), sizes)}, {{"axis", Axis(axis, x.rank())}});
}

// Edited code may take only the first pieces, and then the node has no result for the others.
// `sizes` is what the results should have, and `rest` what is left of the axis after them.
std::vector<Value> FirstPieces(Value x, int64_t axis, std::vector<Value> sizes, Value rest) {
  const size_t count = sizes.size();
  if (rest.AsInt() != 0) {
    sizes.push_back(rest);
  }
  const std::vector<Value> pieces = Pieces(x, axis, sizes);
  return {pieces.begin(), pieces.begin() + static_cast<std::ptrdiff_t>(count)};
}

// As many pieces as there are results: all of `size` but the last, which may be shorter.
std::vector<Value> EqualPieces(Call& call, int64_t axis, Value size) {
  if (call.result_count() == 0) {
    Fail(ErrorCode::kBadFile, "it has no results");
  }
  const Value x = call.Self();
  std::vector<Value> sizes(call.result_count() - 1, size);
  const Value left = SizeOf(x, axis) - size * static_cast<double>(sizes.size());
  if (left.AsInt() && size.AsInt()) {
    sizes.push_back(Int(call.emitter(), std::min(*left.AsInt(), *size.AsInt())));
    return FirstPieces(x, axis, sizes, Int(call.emitter(), *left.AsInt() - *sizes.back().AsInt()));
  }
  // With a dynamic size, the results are taken to be all that there are.
  call.emitter().Assert(Not(Less(size, left)));
  sizes.push_back(left);
  return Pieces(x, axis, sizes);
}

Results Split(Call& call) {
  return EqualPieces(call, call.Int(2, "dim", 0), call.Size(1, "split_size"));
}

Results Chunk(Call& call) {
  const int64_t axis = call.Int(2, "dim", 0);
  const Value count = call.Size(1, "chunks");
  return EqualPieces(call, axis, (SizeOf(call.Self(), axis) + (count - 1)) / count);
}

Results SplitWithSizes(Call& call) {
  return Pieces(call.Self(), call.Int(2, "dim", 0), call.Sizes(1, "split_sizes"));
}

// vsplit, hsplit and dsplit have an axis of their own, which for a vector is the only one.
template <int kAxis>
int64_t ReadSplitAxis(Call& call) {
  return call.Int(2, "dim", std::min<int64_t>(kAxis, call.Self().rank() - 1));
}

template <int kAxis = 0>
Results SplitInSections(Call& call) {
  const int64_t axis = ReadSplitAxis<kAxis>(call);
  const Value count = call.Size(1, "sections");
  const Value total = SizeOf(call.Self(), axis);
  std::vector<Value> sizes;
  for (int64_t i = 0; std::cmp_less(i, call.result_count()); ++i) {
    sizes.push_back((total + (count - static_cast<double>(i + 1))) / count);
  }
  const bool has_all = count.AsInt() == std::ssize(sizes);
  const Value rest = has_all ? Int(call.emitter(), 0)
                             : std::accumulate(sizes.begin(), sizes.end(), total, std::minus());
  return FirstPieces(call.Self(), axis, sizes, rest);
}

template <int kAxis = 0>
Results SplitAtIndices(Call& call) {
  std::vector<Value> ends = call.Sizes(1, "indices");
  ends.push_back(Int(call.emitter(), INT64_MAX));
  std::vector<Value> pieces;
  Value start = Int(call.emitter(), 0);
  for (const Value end : ends) {
    pieces.push_back(Slice(call.Self(), ReadSplitAxis<kAxis>(call), start, end));
    start = end;
  }
  return pieces;
}

Results Unbind(Call& call) {
  const Value x = call.Self();
  const int64_t axis = call.Int(1, "dim", 0);
  std::vector<Value> pieces;
  for (int64_t i = 0; std::cmp_less(i, call.result_count()); ++i) {
    pieces.push_back(Gather(x, axis, Int(call.emitter(), i)));
  }
  return pieces;
}

std::vector<Value> BroadcastTogether(std::vector<Value> tensors) {
  for (size_t i = 1; i < tensors.size(); ++i) {
    tensors[0] = Expand(tensors[0], SizesOf(tensors[i]));
  }
  for (Value& tensor : tensors) {
    tensor = Expand(tensor, SizesOf(tensors[0]));
  }
  return tensors;
}

Results BroadcastTensors(Call& call) {
  return BroadcastTogether(call.Tensors(0, "tensors"));
}

std::vector<Value> Grid(std::vector<Value> lines, bool swaps) {
  for (size_t i = 0; i < lines.size(); ++i) {
    Shape sizes(lines.size(), 1);
    sizes[swaps && i < 2 ? 1 - i : i] = -1;
    lines[i] = Reshape(lines[i], sizes);
  }
  return BroadcastTogether(lines);
}

Results Meshgrid(Call& call) {
  const std::vector<Value> lines = call.Tensors(0, "tensors");
  return Grid(lines, call.String(kKeyword, "indexing", "ij") == "xy" && lines.size() > 1);
}

// A column for each tensor's elements.
Value AsColumns(std::vector<Value> tensors) {
  for (Value& tensor : tensors) {
    tensor = Unsqueeze(Flatten(tensor), {1});
  }
  return Concat(tensors, 1);
}

Results CartesianProduct(Call& call) {
  const std::vector<Value> lines = Parts(call);
  return lines.size() == 1 ? lines[0] : AsColumns(Grid(lines, false));
}

Results Combinations(Call& call) {
  const Value x = call.Self();
  const int64_t count = call.Int(1, "r", 2);
  if (count < 1 || count > kMaxRank) {
    Fail(ErrorCode::kUnsupported, "r is {}, and must be from 1 to {}", count, kMaxRank);
  }
  const Value all = AsColumns(Grid(std::vector(count, Iota(SizeOf(x, 0))), false));
  const std::string_view order =
      call.Flag(2, "with_replacement", false) ? "Greater" : "GreaterOrEqual";
  const Value is_unordered =
      Any(Op(order, {Slice(all, 1, 0, -1), Slice(all, 1, 1, count)}), {1}, false);
  return Gather(x, 0, Gather(all, 0, Flatten(Op("NonZero", {Not(is_unordered)}))));
}

Results ColumnStack(Call& call) {
  std::vector<Value> parts = Parts(call);
  for (Value& part : parts) {
    part = part.rank() < 2 ? AsColumns({part}) : part;
  }
  return Concat(parts, 1);
}

Results BlockDiagonal(Call& call) {
  std::vector<Value> blocks = Parts(call);
  Value after = Int(call.emitter(), 0);
  Value before = after;
  for (Value& block : blocks) {
    block = AtLeast(block, 2);
    after = after + SizeOf(block, 1);
  }
  for (Value& block : blocks) {
    const Value width = SizeOf(block, 1);
    after = after - width;
    block = PadLast(block, {before, after}, ScalarLike(block, 0));
    before = before + width;
  }
  return Concat(blocks, 0);
}

}  // namespace

std::vector<RuleRow> JoiningRules() {
  return {
      {"atleast_1d", AtLeastRank<1>},
      {"atleast_2d", AtLeastRank<2>},
      {"atleast_3d", AtLeastRank<3>},
      {"block_diag", BlockDiagonal},
      {"broadcast_tensors", BroadcastTensors},
      {"cartesian_prod", CartesianProduct},
      {"cat", Cat},
      {"chunk", Chunk},
      {"column_stack", ColumnStack},
      {"combinations", Combinations},
      {"concat", Cat},
      {"concatenate", Cat},
      {"dsplit.array", SplitAtIndices<2>},
      {"dsplit.int", SplitInSections<2>},
      {"dstack", StackAlong<3, 2>},
      {"hsplit.array", SplitAtIndices<1>},
      {"hsplit.int", SplitInSections<1>},
      {"hstack", StackAlong<1, 1>},
      {"meshgrid", Meshgrid},
      {"meshgrid.indexing", Meshgrid},
      {"row_stack", StackAlong<2, 0>},
      {"split.Tensor", Split},
      {"split.sizes", SplitWithSizes},
      {"split_copy.Tensor", Split},
      {"split_with_sizes", SplitWithSizes},
      {"split_with_sizes_copy", SplitWithSizes},
      {"stack", Stack},
      {"tensor_split.indices", SplitAtIndices<>},
      {"tensor_split.sections", SplitInSections<>},
      {"unbind.int", Unbind},
      {"unbind_copy.int", Unbind},
      {"unsafe_chunk", Chunk},
      {"unsafe_split.Tensor", Split},
      {"vsplit.array", SplitAtIndices<0>},
      {"vsplit.int", SplitInSections<0>},
      {"vstack", StackAlong<2, 0>},
  };
}

}  // namespace gconv::lower
