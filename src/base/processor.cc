#include "base/processor.h"

#include <array>
#include <map>
#include <string_view>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace gconv {
namespace {

#ifdef __x86_64__

enum class Register { kEax, kEbx, kEcx, kEdx };

bool CpuidHas(unsigned leaf, unsigned subleaf, Register where, int bit) {
  std::array<unsigned, 4> words = {};
  auto& [eax, ebx, ecx, edx] = words;
  __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
  return (words[static_cast<size_t>(where)] >> bit & 1) != 0;
}

// Compilers differ in whether their built-in knows the features that are read from CPUID here.
std::map<std::string_view, bool> KnownFeatures() {
  return {{"x86-64", true},
          {"avx2", __builtin_cpu_supports("avx2")},
          {"fma", __builtin_cpu_supports("fma")},
          {"f16c", CpuidHas(1, 0, Register::kEcx, 29)},
          {"avx512f", __builtin_cpu_supports("avx512f")},
          {"avx512bw", __builtin_cpu_supports("avx512bw")},
          {"avx512dq", __builtin_cpu_supports("avx512dq")},
          {"avx512vl", __builtin_cpu_supports("avx512vl")},
          {"avx512vnni", __builtin_cpu_supports("avx512vnni")},
          {"avx512bf16", __builtin_cpu_supports("avx512bf16")},
          {"amx-bf16", CpuidHas(7, 0, Register::kEdx, 22)},
          {"amx-tile", CpuidHas(7, 0, Register::kEdx, 24)},
          {"amx-int8", CpuidHas(7, 0, Register::kEdx, 25)},
          {"amx-fp16", CpuidHas(7, 1, Register::kEax, 21)}};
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
