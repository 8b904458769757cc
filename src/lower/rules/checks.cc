// The operators by which a graph checks what its trace assumed. None is left after lowering, which
// fixes every dtype, makes every input row-major and computes no gradient.

#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

template <size_t kArguments>
Results Check(Call& call) {
  for (size_t position = 0; position < kArguments; ++position) {
    call.Ignore(position, "");
  }
  return std::vector<Value>();
}

Results RefuseBackward(Call& call) {
  call.Ignore(1, "sources");
  call.Ignore(2, "cause");
  return call.Self();
}

}  // namespace

std::vector<RuleRow> CheckRules() {
  return {
      {"gconv::check_dense", Check<2>},          {"gconv::check_dtype", Check<2>},
      {"gconv::check_elements", Check<2>},       {"gconv::check_grad_mode", Check<1>},
      {"gconv::check_inference_mode", Check<1>}, {"gconv::check_no_autocast", Check<0>},
      {"gconv::check_property", Check<3>},       {"gconv::check_requires_grad", Check<2>},
      {"gconv::check_strides", Check<2>},        {"gconv::refuse_backward", RefuseBackward},
  };
}

}  // namespace gconv::lower
