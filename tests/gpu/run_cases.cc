// Runs many models in one process, since starting the driver takes far longer than a small model.
// Usage: run_cases DEVICE FOLDER...
//
// A folder holds model.onnx, and either test_data_set_0 or inputs.safetensors and
// expected.safetensors. Each gets one line: "ok", or what went wrong.

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "gconv/gconv.h"

namespace {

namespace fs = std::filesystem;

// A backend may prepare on its first or second run what it uses from then on.
constexpr int kRuns = 3;

// `previous` keeps the device's context alive from one case to the next.
std::string Check(const fs::path& folder, const std::string& device,
                  std::optional<gconv::Session>& previous) {
  const auto data = [&](const char* file) {
    return fs::exists(folder / file) ? folder / file : folder / "test_data_set_0";
  };
  const gconv::Module module = gconv::Module::Load(folder / "model.onnx");
  gconv::Session& session =
      previous.emplace(gconv::Session(module, {.device = device, .capture = true}));
  const gconv::NamedTensors inputs = module.LoadInputs(data("inputs.safetensors"));
  const gconv::NamedTensors expected = module.LoadOutputs(data("expected.safetensors"));
  for (int run = 0; run < kRuns; ++run) {
    if (const auto differences = Compare(session.Run(inputs), expected); !differences.empty()) {
      return differences[0];
    }
  }
  return "ok";
}

void Print(std::string line) {
  std::ranges::replace(line, '\n', ' ');
  std::cout << line << '\n' << std::flush;
}

}  // namespace

int main(int count, char** words) try {
  const std::vector<std::string> arguments(words + 1, words + count);
  std::optional<gconv::Session> previous;
  for (size_t i = 1; i < arguments.size(); ++i) {
    try {
      Print(Check(arguments[i], arguments[0], previous));
    } catch (const gconv::Error& error) {
      Print(error.what());
      if (error.code() == gconv::ErrorCode::kDevice) {
        return 1;  // The context may be ruined, so the rest need a new process.
      }
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
