#include <limits>
#include <optional>

#include "base/error.h"
#include "lower/reduce.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

Results Embedding(Call& call) {
  call.Ignore(2, "padding_idx");
  call.Ignore(3, "scale_grad_by_freq");
  call.Ignore(4, "sparse");
  return Gather(call.Tensor(0, "weight"), 0, call.Tensor(1, "indices"));
}

// The values are PyTorch's.
enum class BagMode { kSum, kMean, kMax };

// The row of padding_idx, or -1. Only the public operator counts from the end.
Value PaddingRow(Call& call, Value weight) {
  const int64_t row = call.Int(8, "padding_idx", -1);
  const bool wraps = row < 0 && call.Has(8, "padding_idx") && call.op().name == "embedding_bag";
  return wraps ? SizeOf(weight, 0) + Int(call.emitter(), row) : Int(call.emitter(), row);
}

Results EmbeddingBag(Call& call) {
  Emitter& emitter = call.emitter();
  const Value weight = call.Tensor(0, "weight");
  const Value indices = Cast(call.Tensor(1, "indices"), DType::kInt64);
  const Value offsets = Cast(call.Tensor(2, "offsets"), DType::kInt64);
  call.Ignore(3, "scale_grad_by_freq");
  call.Ignore(5, "sparse");
  const int64_t code = call.Int(4, "mode", 0);
  if (code < 0 || code > 2) {
    Fail(ErrorCode::kBadFile, "the mode is {}, and must be 0, 1 or 2", code);
  }
  const auto mode = static_cast<BagMode>(code);
  const Value count = SizeOf(offsets, 0) - (call.Flag(7, "include_last_offset", false) ? 1 : 0);

  // Padding goes into a spare bag at the end.
  Value bags = CountReached(offsets, SizeOf(indices, 0)) - 1;
  bags = Unsqueeze(Where(Equal(indices, PaddingRow(call, weight)), count, bags), {1});
  const auto collect = [&](Value rows, double start, std::string_view reduction) {
    const Value empty = Expand(ScalarLike(rows, start), {count + 1, SizeOf(rows, 1)});
    const Value all = Op("ScatterElements", {empty, Expand(bags, SizesOf(rows)), rows},
                         {{"reduction", reduction}});
    return Slice(all, 0, Int(emitter, 0), count);
  };
  Value rows = Upcast(Gather(weight, 0, indices));
  if (const std::optional<Value> scales = call.OptionalTensor(6, "per_sample_weights")) {
    rows = rows * Unsqueeze(Upcast(*scales), {1});
  }
  const Value one = ScalarLike(rows, 1);
  const Value sizes = collect(Expand(one, SizesOf(bags)), 0, "add");
  if (mode == BagMode::kMax) {
    const Value largest = collect(rows, -std::numeric_limits<double>::infinity(), "max");
    return Cast(Where(Less(sizes, one), ScalarLike(rows, 0), largest), weight.dtype());
  }
  const Value sums = collect(rows, 0, "add");
  return Cast(mode == BagMode::kMean ? sums / Max(sizes, one) : sums, weight.dtype());
}

Results OneHot(Call& call) {
  const Value x = call.Self();
  const Value count = call.Size(1, "num_classes", -1);
  if (count.AsInt() == -1) {
    Fail(ErrorCode::kUnsupported, "its number of classes depends on the data; pass num_classes");
  }
  return Cast(Equal(Unsqueeze(x, {-1}), Iota(count)), DType::kInt64);
}

// Shortens those of the indexed rows that are longer than max_norm.
Results EmbeddingRenorm(Call& call) {
  const Value weight = call.Self();
  const Value indices = Cast(Flatten(call.Tensor(1, "indices")), DType::kInt64);
  const double limit = call.Float(2, "max_norm");
  const Value rows = Upcast(Gather(weight, 0, indices));
  const Value norms = VectorNorm(rows, call.Float(3, "norm_type"), {1}, true);
  const Value limited =
      Where(Less(ScalarLike(norms, limit), norms), rows * (limit / (norms + 1e-7)), rows);
  return Op("ScatterND", {weight, Unsqueeze(indices, {1}), Cast(limited, weight.dtype())});
}

}  // namespace

std::vector<RuleRow> EmbeddingRules() {
  return {
      {"_embedding_bag", EmbeddingBag},
      {"_embedding_bag_forward_only", EmbeddingBag},
      {"embedding", Embedding},
      {"embedding_bag", EmbeddingBag},
      {"embedding_bag.padding_idx", EmbeddingBag},
      {"embedding_renorm", EmbeddingRenorm},
      {"one_hot", OneHot},
  };
}

}  // namespace gconv::lower
