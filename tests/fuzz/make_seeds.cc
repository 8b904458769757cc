// Usage: make_seeds MODELS CORPUS
// Writes the seeds of each file in the folder MODELS into CORPUS/TARGET.

#include <exception>
#include <filesystem>
#include <iostream>

#include "base/format.h"
#include "tests/fuzz/seeds.h"
#include "tests/support/files.h"

namespace gconv::fuzz {
namespace {

namespace fs = std::filesystem;

// Larger ones would slow the search more than they would widen it.
constexpr size_t kLargestSeed = size_t{64} << 10;

void WriteSeeds(const fs::path& model, const fs::path& corpus) {
  int number = 0;
  for (const auto& [target, input] : SeedsFrom(model)) {
    if (input.size() <= kLargestSeed) {
      fs::create_directories(corpus / target);
      test::WriteText(corpus / target / Format("{}.{}", model.filename().string(), number++),
                      input);
    }
  }
}

}  // namespace
}  // namespace gconv::fuzz

int main(int count, char** arguments) {
  if (count != 3) {
    std::cerr << "Usage: make_seeds MODELS CORPUS\n";
    return 2;
  }
  int status = 0;
  for (const auto& entry : std::filesystem::directory_iterator(arguments[1])) {
    try {
      gconv::fuzz::WriteSeeds(entry.path(), arguments[2]);
    } catch (const std::exception& error) {
      std::cerr << entry.path() << ": " << error.what() << '\n';
      status = 1;
    }
  }
  return status;
}
