#pragma once

#include <optional>
#include <string>

namespace gconv::cli {

struct ViewArguments {
  std::optional<std::string> target;
  std::optional<std::string> trace;
  std::optional<std::string> other;
  int port = 0;
  bool no_browser = false;
};

// The `view` command. The viewer is part of the Python package, so Python replaces this process.
[[noreturn]] void View(const std::string& model, const ViewArguments& arguments);

}  // namespace gconv::cli
