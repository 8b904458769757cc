#include "base/processor.h"

#include <map>
#include <string_view>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace gconv {
namespace {

#ifdef __x86_64__

// The built-in of older compilers does not know this one.
bool HasF16c() {
  unsigned unused = 0;
  unsigned ecx = 0;
  __get_cpuid(1, &unused, &unused, &ecx, &unused);
  return (ecx & bit_F16C) != 0;
}

std::map<std::string_view, bool> KnownFeatures() {
  return {{"x86-64", true},
          {"avx2", __builtin_cpu_supports("avx2")},
          {"avx512bw", __builtin_cpu_supports("avx512bw")},
          {"avx512dq", __builtin_cpu_supports("avx512dq")},
          {"avx512f", __builtin_cpu_supports("avx512f")},
          {"avx512vl", __builtin_cpu_supports("avx512vl")},
          {"f16c", HasF16c()},
          {"fma", __builtin_cpu_supports("fma")}};
}

#else

std::map<std::string_view, bool> KnownFeatures() {
  return {};
}

#endif

}  // namespace

std::vector<std::string> MissingFeatures(std::vector<std::string> features) {
  const std::map<std::string_view, bool> known = KnownFeatures();
  std::erase_if(features, [&](const std::string& name) {
    const auto found = known.find(name);
    return found != known.end() && found->second;
  });
  return features;
}

}  // namespace gconv
