#include "backends/cuda/driver/libraries.h"

#include <cstdlib>
#include <mutex>
#include <set>
#include <vector>

#include "backends/cuda/cuda_backend.h"
#include "base/format.h"

namespace gconv::cuda {
namespace {

std::mutex folders_mutex;

std::set<std::string>& AddedFolders() {
  static std::set<std::string> folders;
  return folders;
}

}  // namespace

void SearchForLibrariesIn(const std::string& folder) {
  const std::scoped_lock lock(folders_mutex);
  AddedFolders().insert(folder);
}

SharedLibrary LoadToolkitLibrary(const std::string& name) {
  std::vector<std::string> candidates = {name};
  {
    const std::scoped_lock lock(folders_mutex);
    for (const std::string& folder : AddedFolders()) {
      candidates.push_back(Format("{}/{}", folder, name));
    }
  }
  const char* home = std::getenv("CUDA_HOME");
  for (const char* root : {home, "/usr/local/cuda"}) {
    if (root != nullptr && *root != '\0') {
      candidates.push_back(Format("{}/lib64/{}", root, name));
      candidates.push_back(Format("{}/lib/{}", root, name));
    }
  }
  return {candidates,
          "Install the CUDA 13 Toolkit and set CUDA_HOME to it, or add the folder of its libraries "
          "(nvidia/cu13/lib, if pip installed them) to LD_LIBRARY_PATH."};
}

}  // namespace gconv::cuda
