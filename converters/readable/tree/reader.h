#pragma once

#include <map>
#include <string>
#include <vector>

#include "converters/readable/file/source_file.h"
#include "converters/readable/tree/expansion.h"
#include "ir/function.h"

namespace gconv::readable::tree {

// A file's classes, and the model that they make. Failures throw SourceError.
class Reader {
 public:
  // `extra_size` is that of the flat code which the classes stand for.
  Reader(const SourceFile& source, size_t extra_size, const Layers& layers);
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  const Class& root_class() const { return *root_.definition; }
  const std::map<std::string, const Instance*>& instances() const { return instances_; }
  size_t code_size() const { return code_size_; }

  // Tells a layer something that its arguments do not say.
  void SetAttribute(std::string_view path, const std::string& name, Expression value);

  // Refuses a method of the root that is none of these and that nothing calls, which would be lost.
  void RequireOnlyMethods(const std::vector<std::string>& entry_points) const;

  Definition Expand(const Definition& method, const Path& path);

 private:
  size_t code_size_;
  Allowance allowance_;
  Classes classes_;
  Instance root_;
  std::map<std::string, const Instance*> instances_;
};

// Code has no place for a node's name, source line and notes. After an edit, a node gets those of
// the one that had its operator and its turn in the same module.
void KeepNotes(const ir::Function& before, ir::Function& after);

}  // namespace gconv::readable::tree
