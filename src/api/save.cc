// Module::Save.

#include "api/archives.h"
#include "api/internals.h"
#include "archive/reader.h"
#include "converters/state_dict/state_dict.h"
#include "ir/trim.h"
#include "reports/progress.h"

namespace gconv {
namespace {

void CheckOptions(const FileFormat& format, const SaveOptions& options, bool has_base) {
  if (options.compress && &format != &ArchiveFormat()) {
    Fail(ErrorCode::kInvalidInput, "only a .gmod archive can be compressed");
  }
  if (has_base && &format != &ArchiveFormat()) {
    Fail(ErrorCode::kInvalidInput, "only a .gmod archive can have a base");
  }
  if (options.opset != 0 && format.name != "onnx") {
    Fail(ErrorCode::kInvalidInput, "only an .onnx file can be given an opset");
  }
}

// What the source holds that reading it passed over.
void ReportUnread(const auto& source, const auto& lose) {
  const std::string name = Escape(source.path.string());
  if (source.archive != nullptr) {
    for (const std::string& part : source.archive->extended()) {
      lose(Format("{} has unknown fields in {}, which this gconv cannot rewrite", name, part),
           "Use a newer gconv");
    }
  }
  if (source.format->name == "pytorch") {
    for (const std::string& object : state_dict::SkippedObjects(source.module)) {
      lose(Format("{} holds the object {}, which gconv does not build and so cannot keep", name,
                  object),
           "Save the checkpoint without it");
    }
  }
}

}  // namespace

archive::Archive AsBase(const Module& module) {
  const auto& source = *Internals::Of(module);
  if (source.archive == nullptr) {
    Fail(ErrorCode::kBadFile, "{} cannot be a base, since it is not a .gmod archive",
         Escape(source.path.string()));
  }
  return {source.module, source.archive};
}

std::vector<std::string> SaveAgainst(const Module& module, const std::filesystem::path& path,
                                     const SaveOptions& options, const archive::Archive* base,
                                     archive::BaseUse use) {
  const auto& source = *Internals::Of(module);
  const FileFormat& format = FormatByExtension(path);
  CheckOptions(format, options, base != nullptr);
  std::vector<std::string> losses;
  const auto lose = [&](std::string sentence, std::string_view remedy) {
    if (!options.allow_loss) {
      Fail(ErrorCode::kUnsupported, "{}. {}, or --allow-loss to go on without.", sentence, remedy);
    }
    losses.push_back(std::move(sentence));
  };
  const auto on_loss = [&](const std::string& what) {
    lose(Format("{} has no place for {}", Escape(path.string()), what), "Use a .gmod archive");
  };
  Guarded([&] {
    if (source.archive != nullptr) {
      archive::ProtectBases(*source.archive, path);
    }
    ReportUnread(source, lose);
    std::optional<ir::Module> copy;
    const auto edited = [&]() -> ir::Module& { return copy ? *copy : copy.emplace(source.module); };
    if (!source.module.files.empty() && &format != &ArchiveFormat()) {
      on_loss("the stored files");
      edited().files.clear();
      ir::DropUnusedStorages(edited());
    }
    if (source.is_one_method && format.name == "onnx") {
      ir::DropUnusedEntries(edited());
    }
    if (options.progress) {
      reports::ReportReading(options.progress, edited().state);
    }
    format.write(copy ? *copy : source.module, path,
                 {options.compress, options.opset, on_loss, base, use});
  });
  return losses;
}

std::vector<std::string> Module::Save(const std::filesystem::path& path,
                                      const SaveOptions& options) const {
  if (!options.base) {
    return SaveAgainst(*this, path, options, nullptr);
  }
  CheckOptions(FormatByExtension(path), options, true);
  const archive::Archive base = AsBase(Load(*options.base));
  return SaveAgainst(*this, path, options, &base);
}

}  // namespace gconv
