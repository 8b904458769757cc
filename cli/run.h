#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gconv/gconv.h"

namespace gconv::cli {

struct RunOptions {
  std::optional<std::string> method;
  std::optional<std::string> inputs;
  std::optional<std::string> outputs;
  std::optional<std::string> expect;
  std::optional<std::string> trace;
  std::vector<std::string> print_ir;  // The stages to print, or "all".
  SessionOptions session;
  int repeat = 0;
  bool json = false;
};

// The `run` command. Returns whether the outputs are the expected ones, if any were given.
bool Run(const std::string& model, const RunOptions& options);

}  // namespace gconv::cli
