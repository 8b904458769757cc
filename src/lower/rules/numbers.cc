// Symbolic numbers, Python's arithmetic on them, and assertions.

#include <numeric>
#include <vector>

#include "base/dtype.h"
#include "base/format.h"
#include "lower/emitter.h"
#include "lower/number_ops.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

Results SymbolicSize(Call& call) {
  return SizeOf(call.Self(), call.Int(1, "dim"));
}

Results SymbolicCount(Call& call) {
  return Product(call.emitter(), SizesOf(call.Self()));
}

Value OnlyElement(Value x) {
  return Reshape(x, Shape());
}

Results Item(Call& call) {
  const Value x = OnlyElement(call.Self());
  if (x.dtype() == DType::kBool) {
    return x;
  }
  return Cast(x, IsFloat(x.dtype()) ? DType::kFloat64 : DType::kInt64);
}

Results SymbolicSum(Call& call) {
  const std::vector<Value> terms = call.Sizes(0, "args");
  return std::accumulate(terms.begin(), terms.end(), Int(call.emitter(), 0));
}

Results Assert(Call& call) {
  call.emitter().Assert(Cast(OnlyElement(call.Self()), DType::kBool),
                        call.String(1, "assert_msg", "an assertion fails"));
  return std::vector<Value>();
}

template <int64_t kLowest>
Results AssertRange(Call& call) {
  const Value x = call.Size(0, "size");
  call.emitter().Assert(Not(Less(x, call.Size(kKeyword, "min", kLowest))), "a size is too small");
  if (call.Has(kKeyword, "max")) {
    call.emitter().Assert(Not(Less(call.Size(kKeyword, "max"), x)), "a size is too large");
  }
  return std::vector<Value>();
}

// Export adds this before each `to`. It repeats the recorded type, which the translator checks.
Results AssertMetadata(Call& call) {
  call.Ignore(0, "a");
  call.Ignore(1, "size");
  call.Ignore(2, "stride");
  call.Ignore(3, "dtype");
  call.Ignore(kKeyword, "device");
  call.Ignore(kKeyword, "layout");
  return std::vector<Value>();
}

}  // namespace

Results PythonOperator(Call& call) {
  std::vector<Value> operands;
  while (call.Has(operands.size(), "operand")) {
    operands.push_back(call.Tensor(operands.size(), "operand"));
  }
  const auto [value, defined] = Compute(call.op().name, operands);
  if (defined) {
    call.emitter().Assert(*defined, Format("Python's {} has no result", call.op().name));
  }
  return value;
}

std::vector<RuleRow> NumberRules() {
  return {
      {"_assert_async", Assert},
      {"_assert_async.msg", Assert},
      {"_assert_scalar", Assert},
      {"_assert_tensor_metadata", AssertMetadata},
      {"_local_scalar_dense", Item},
      {"item", Item},
      {"python::sym_sum", SymbolicSum},
      {"sym_constrain_range", AssertRange<INT64_MIN>},
      {"sym_constrain_range_for_size", AssertRange<0>},
      {"sym_numel", SymbolicCount},
      {"sym_size.int", SymbolicSize},
  };
}

}  // namespace gconv::lower
