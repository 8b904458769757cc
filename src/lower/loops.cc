#include "lower/loops.h"

#include "lower/emitter.h"
#include "lower/ops.h"
#include "lower/rearrange.h"

namespace gconv::lower {

std::vector<Value> Repeat(Value count, const std::vector<Value>& initial, const LoopBody& body) {
  Inputs inputs = {count, Scalar(count.emitter(), DType::kBool, 1)};
  std::vector<infer::TensorInfo> parameters = {{DType::kInt64}, {DType::kBool}};
  for (const Value value : initial) {
    inputs.emplace_back(value);
    parameters.push_back({value.dtype(), value.dims()});
  }
  const Region region = count.emitter().AddRegion(parameters, [&](const std::vector<Value>& given) {
    std::vector<Value> next = body(given[0], {given.begin() + 2, given.end()});
    next.insert(next.begin(), given[1]);
    return next;
  });
  const std::vector<infer::TensorInfo> results(parameters.begin() + 2, parameters.end());
  return Op(results, "Loop", inputs, {{"body", region.id}});
}

Value PrefixScan(Value x, int64_t axis, const std::function<Value(Value, Value)>& combine) {
  Emitter& emitter = x.emitter();
  const Value length = SizeOf(x, axis);
  const auto doubled = [&](Value partial, Value reach) {
    const Value sources = Iota(length) - reach;
    const Value zero = Int(emitter, 0);
    return Where(AlongAxis(Less(sources, zero), axis, x.rank()), partial,
                 combine(Gather(partial, axis, Max(sources, zero)), partial));
  };
  if (const std::optional<int64_t> fixed = length.AsInt()) {
    for (int64_t reach = 1; reach < *fixed; reach *= 2) {
      x = doubled(x, Int(emitter, reach));
    }
    return x;
  }
  const infer::TensorInfo partial{x.dtype(), x.dims()};
  const Region body = emitter.AddRegion(
      {{DType::kInt64}, {DType::kBool}, partial, {DType::kInt64}},
      [&](const std::vector<Value>& carried) {
        const Value reach = carried[3] * 2;
        return std::vector{Less(reach, length), doubled(carried[2], carried[3]), reach};
      });
  const Value one = Int(emitter, 1);
  const Inputs inputs = {std::nullopt, Less(one, length), x, one};
  return Op({partial, {DType::kInt64}}, "Loop", inputs, {{"body", body.id}})[0];
}

}  // namespace gconv::lower
