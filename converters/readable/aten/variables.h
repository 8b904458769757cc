#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "converters/readable/file/record.h"
#include "converters/readable/syntax/names.h"
#include "ir/module.h"

namespace gconv::readable::aten {

// The code that stands for each value of a function. One variable is never assigned twice.
//
// PyTorch numbers its values through the whole graph, so that one more layer would rename all that
// follow. A value with such a name is called after its module instead.
class Variables {
 public:
  Variables(const ir::Function& function, const ir::State& state);

  // A free identifier like `hint`.
  std::string Claim(std::string_view hint, std::string_view fallback = "value");

  // `name` itself if it can be a variable, and else "".
  std::string ClaimExactly(const std::string& name);

  void Set(ir::ValueId id, std::string variable) { code_[Index(id)] = std::move(variable); }

  // Names the weights, and then every value that a node or a region defines.
  void NameRest();

  const std::string& Of(ir::ValueId id) const { return code_[Index(id)]; }
  bool IsUsed(ir::ValueId id) const { return used_[Index(id)]; }

  // The record of a variable's value, which holds what the code leaves out.
  Record RecordOf(ir::ValueId id) const;

 private:
  void FindUses(ir::GraphId id);
  void Name(ir::ValueId id, std::string_view hint);
  void NameGraph(ir::GraphId id);
  void NameOutputs(const ir::Node& node);
  void ShareResults(const ir::Node& mode);

  // What a node's values are called, unless they have names of their own.
  std::string StemOf(const ir::Node& node);

  const ir::Function& function_;
  const ir::State& state_;
  Namer namer_;
  std::vector<std::string> code_;
  std::vector<bool> used_;
  std::unordered_map<std::string_view, size_t> name_counts_;
  std::unordered_map<std::string_view, size_t> node_counts_;  // By module.
  std::string last_layer_;
};

// The expression for a state entry, such as `self.layer1[0].conv1.weight`.
std::string EntryCode(std::string_view name);

// `owner.name`, or a call of `getattr` if Python could not take that.
std::string MemberCode(const std::string& owner, std::string_view name);

}  // namespace gconv::readable::aten
