#include "converters/readable/file/side_file.h"

#include "base/error.h"
#include "base/text.h"
#include "converters/readable/syntax/source_error.h"
#include "files/input_file.h"
#include "files/side_files.h"

namespace gconv::readable {

safetensors::Contents OpenSafetensors(const Expression& setting,
                                      const std::filesystem::path& folder) {
  const std::filesystem::path name = setting.text;
  if (setting.form != Form::kString || name.extension() != kWeightsExtension ||
      setting.text.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    FailAt(setting.offset, "expected the plain name of a {} file in the same folder",
           kWeightsExtension);
  }
  const Storage file = OpenFile(folder / name);
  return WithContext(Escape(setting.text), [&] {
    safetensors::Contents contents = safetensors::Read(file);
    CheckSideFile(name, file);
    return contents;
  });
}

}  // namespace gconv::readable
