#include "archive/source.h"

#include <system_error>
#include <utility>

#include <fcntl.h>

#include "base/descriptor.h"
#include "base/input_file.h"

namespace gconv::archive {
namespace {

namespace fs = std::filesystem;

class MappedFile final : public Source {
 public:
  MappedFile(Storage file, fs::path path) : file_(std::move(file)), given_(std::move(path)) {
    std::error_code ignored;
    absolute_ = fs::absolute(given_, ignored);
  }

  std::string name() const override { return given_; }
  std::string location() const override { return absolute_; }
  uint64_t size() const override { return file_.size(); }
  Storage mapping() const override { return file_; }
  Storage Range(uint64_t offset, uint64_t size) const override { return file_.Slice(offset, size); }

  // Reading is quicker than faulting pages in.
  bool TryRead(uint64_t offset, std::span<std::byte> target) const override {
    // Without O_NONBLOCK, opening a pipe would wait for a writer.
    const Descriptor file(open(absolute_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    return file.valid() && pread(file.get(), target.data(), target.size(),
                                 static_cast<off_t>(offset)) == std::ssize(target);
  }

  // A link such as latest.gmod may stand apart from the archives that it points among.
  std::shared_ptr<const Source> Beside(const std::string& file_name) const override {
    if (auto found = FindLocalSource(absolute_.parent_path() / file_name)) {
      return found;
    }
    std::error_code error;
    const fs::path target = fs::canonical(absolute_, error);
    return error ? nullptr : FindLocalSource(target.parent_path() / file_name);
  }

 private:
  Storage file_;
  fs::path given_;
  fs::path absolute_;
};

}  // namespace

std::shared_ptr<const Source> LocalSource(Storage file, const fs::path& path) {
  return std::make_shared<MappedFile>(std::move(file), path);
}

std::shared_ptr<const Source> FindLocalSource(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) ? LocalSource(MapFile(path), path) : nullptr;
}

}  // namespace gconv::archive
