#include "cli/view.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <vector>

#include <unistd.h>

#include "gconv/gconv.h"

namespace gconv::cli {
namespace {

// The current folder may hold models in the readable form, so nothing may be imported from it.
// PYTHONSAFEPATH sees to that from Python 3.11 on.
constexpr const char* kStartViewer = R"(
import sys
sys.path[:] = filter(None, sys.path)
try:
    from gconv._viewer.command import main
except ImportError as error:
    print(f"gconv: view needs gconv's Python package, but {sys.executable} says: {error}."
          " Run pip install 'gconv[view]', or set GCONV_PYTHON to a Python that has it.",
          file=sys.stderr)
    sys.exit(4)
sys.exit(main(sys.argv[1:]))
)";

}  // namespace

void View(const std::string& model, const ViewArguments& arguments) {
  const char* chosen = std::getenv("GCONV_PYTHON");
  const std::string python = chosen != nullptr && *chosen != '\0' ? chosen : "python3";
  std::vector<std::string> words = {python, "-c", kStartViewer, "--model=" + model,
                                    "--port=" + std::to_string(arguments.port)};
  const auto add = [&](const std::string& option, const std::optional<std::string>& value) {
    if (value) {
      words.push_back(option + "=" + *value);
    }
  };
  add("--target", arguments.target);
  add("--trace", arguments.trace);
  add("--other", arguments.other);
  if (arguments.no_browser) {
    words.emplace_back("--no-browser");
  }
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) {
    pointers.push_back(word.data());
  }
  pointers.push_back(nullptr);
  setenv("PYTHONSAFEPATH", "1", 1);
  execvp(python.c_str(), pointers.data());
  const std::string reason = std::strerror(errno);
  throw Error(ErrorCode::kUnsupported,
              "view needs Python, but cannot start " + python + ": " + reason +
                  ". Run pip install 'gconv[view]', or set GCONV_PYTHON to a Python that has it.");
}

}  // namespace gconv::cli
