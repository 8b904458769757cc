#include "backends/cuda/driver/libraries.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <sstream>

#include "backends/cuda/cuda_backend.h"
#include "backends/cuda/driver/driver.h"
#include "base/format.h"

namespace gconv::cuda {
namespace {

namespace fs = std::filesystem;

// Within a site-packages: where some builds of torch bundle them, and then NVIDIA's own wheels.
constexpr std::array kWheelFolders = {"torch/lib", "nvidia/cu13/lib", "nvidia/cublas/lib",
                                      "nvidia/cuda_nvrtc/lib", "nvidia/cudnn/lib"};

std::mutex sites_mutex;

std::vector<std::string>& AddedSites() {
  static std::vector<std::string> sites;
  return sites;
}

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// The empty folder stands for the loader's path.
std::vector<fs::path> LibraryFolders() {
  const std::scoped_lock lock(sites_mutex);
  std::vector<std::string> sites = AddedSites();
  std::istringstream listed(Variable("GCONV_SITE_PACKAGES"));
  for (std::string site; std::getline(listed, site, ':');) {
    sites.push_back(site);
  }
  std::vector<fs::path> folders;
  const auto add = [&](const fs::path& root, const auto& parts) {
    for (const char* part : parts) {
      if (root.is_absolute()) {
        folders.push_back(root / part);
      }
    }
  };
  for (const std::string& site : sites) {
    add(site, kWheelFolders);
  }
  folders.emplace_back();
  for (const std::string& toolkit :
       {Variable("CUDA_HOME"), Variable("CONDA_PREFIX"), std::string("/usr/local/cuda")}) {
    add(toolkit, std::array{"lib64", "lib"});
  }
  return folders;
}

}  // namespace

void SearchForLibrariesIn(const std::string& site_packages) {
  const std::scoped_lock lock(sites_mutex);
  if (std::ranges::count(AddedSites(), site_packages) == 0) {
    AddedSites().push_back(site_packages);
  }
}

SharedLibrary LoadToolkitLibrary(const std::vector<std::string>& names) {
  std::vector<std::string> candidates;
  std::ranges::copy_if(names, std::back_inserter(candidates), SharedLibrary::IsLoaded);
  for (const fs::path& folder : LibraryFolders()) {
    for (const std::string& name : names) {
      if (std::error_code ignored; folder.empty() || fs::exists(folder / name, ignored)) {
        candidates.push_back(folder / name);
      }
    }
  }
  const int major = UsableVersions().front();
  return {candidates,
          Format(R"(Run pip install "gconv[cuda{}]", or install CUDA {} and cuDNN 9 and set )"
                 "CUDA_HOME.",
                 major == kOldestVersion ? std::to_string(major) : "", major)};
}

}  // namespace gconv::cuda
