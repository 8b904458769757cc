// What libFuzzer calls. Usage: fuzzer --target=NAME --folder=MODELS [libFuzzer's options] CORPUS

#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <string_view>

#include "tests/fuzz/mutate.h"
#include "tests/fuzz/targets.h"

namespace {

std::span<char* const> arguments;

// libFuzzer leaves alone the options that start with two hyphens.
std::string_view Option(std::string_view prefix) {
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(prefix)) {
      return argument.substr(prefix.size());
    }
  }
  return "";
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

size_t LLVMFuzzerMutate(char* data, size_t size, size_t capacity);

int LLVMFuzzerInitialize(const int* count, char* const* const* values) {
  arguments = {*values, static_cast<size_t>(*count)};
  return 0;
}

int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const gconv::fuzz::Target& target = gconv::fuzz::FindTarget(Option("--target="));
  gconv::fuzz::Exercise(target, {data, size}, Option("--folder="));
  return 0;
}

size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t capacity, unsigned seed) {
  std::mt19937 random(seed);
  if (random() % 2 == 0) {
    return LLVMFuzzerMutate(data, size, capacity);
  }
  std::string input(data, size);
  gconv::fuzz::Mutate(input, random);
  return input.copy(data, capacity);
}

}  // extern "C"
#pragma GCC visibility pop
