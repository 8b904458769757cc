// Runs a model three times on the stand-in, checks each result, and prints as JSON what the last
// call asked of the device.
// Usage: count_calls MODEL INPUTS EXPECTED

#include <exception>
#include <iostream>
#include <string>
#include <vector>

#include "gconv/gconv.h"
#include "standin/context.h"

int main(int count, char** words) try {
  using gconv::standin::Counters;
  const std::vector<std::string> arguments(words + 1, words + count);
  const gconv::Module module = gconv::Module::Load(arguments.at(0));
  const gconv::NamedTensors inputs = module.LoadInputs(arguments.at(1));
  const gconv::NamedTensors expected = module.LoadOutputs(arguments.at(2));
  gconv::Session session(module, {.device = "cuda", .capture = true});
  Counters before;
  int status = 0;
  for (int run = 0; run < 3; ++run) {
    before = gconv::standin::ReadCounters();
    for (const std::string& difference : Compare(session.Run(inputs), expected)) {
      std::cerr << "run " << run << ": " << difference << '\n';
      status = 1;
    }
  }
  const Counters after = gconv::standin::ReadCounters();
  std::cout << R"({"graph_launches": )" << after.graph_launches - before.graph_launches
            << R"(, "plain_calls": )" << after.plain_calls - before.plain_calls
            << R"(, "allocations": )" << after.allocations - before.allocations << R"(, "calls": )"
            << after.calls - before.calls << R"(, "cudnn_calls": )"
            << after.cudnn_calls - before.cudnn_calls << "}\n";
  return status;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
