#include "archive/source.h"

#include <system_error>
#include <utility>

namespace gconv::archive {
namespace {

namespace fs = std::filesystem;

class Local final : public Source {
 public:
  Local(Storage contents, fs::path path, std::shared_ptr<const InputFile> file)
      : contents_(std::move(contents)), given_(std::move(path)), file_(std::move(file)) {
    std::error_code ignored;
    absolute_ = fs::absolute(given_, ignored);
  }

  std::string name() const override { return given_; }
  std::string location() const override { return absolute_; }
  Storage contents() const override { return contents_; }
  const InputFile* file() const override { return file_.get(); }

  // A link such as latest.gmod may stand apart from the archives that it points among.
  std::shared_ptr<const Source> Beside(const std::string& relative) const override {
    if (auto found = FindLocalSource(absolute_.parent_path() / relative)) {
      return found;
    }
    std::error_code error;
    const fs::path target = fs::canonical(absolute_, error);
    return error ? nullptr : FindLocalSource(target.parent_path() / relative);
  }

 private:
  Storage contents_;
  fs::path given_;
  std::shared_ptr<const InputFile> file_;
  fs::path absolute_;
};

}  // namespace

std::shared_ptr<const Source> LocalSource(std::shared_ptr<const InputFile> file) {
  const auto read = [file](size_t offset, std::span<std::byte> target) {
    file->ReadUnchecked(offset, target);
  };
  const Storage contents = Storage::OnDemand(file->size(), read);
  const fs::path path = file->path();
  return std::make_shared<Local>(contents, path, std::move(file));
}

std::shared_ptr<const Source> LocalSource(Storage contents, const fs::path& path) {
  return std::make_shared<Local>(std::move(contents), path, nullptr);
}

std::shared_ptr<const Source> FindLocalSource(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) ? LocalSource(std::make_shared<InputFile>(path))
                                            : nullptr;
}

}  // namespace gconv::archive
