#pragma once

#include <string>
#include <string_view>

#include "files/zip.h"

namespace gconv::pt2 {

// The folders and files of a .pt2 archive that holds one exported program.
class Archive {
 public:
  explicit Archive(const Storage& file);

  // "model", unless the author chose another.
  const std::string& model_name() const { return model_name_; }

  // `name` is relative to the archive's root folder.
  Storage Open(std::string_view name) const;

 private:
  void CheckFormat() const;
  std::string FindModel() const;

  Zip zip_;
  std::string root_;
  std::string model_name_;
};

}  // namespace gconv::pt2
