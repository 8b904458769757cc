#pragma once

#include <memory>
#include <string>
#include <vector>

#include "converters/readable/tree/flat_code.h"
#include "converters/readable/tree/modules.h"

namespace gconv::readable::tree {

struct Call;

// A step, or else a call.
struct Item {
  const Step* step = nullptr;
  std::vector<Item> block;  // Of a `with`.
  std::unique_ptr<Call> call;
};

// Consecutive steps that come from one module, or from those in it.
struct Call {
  const Variant* variant;
  Module* module;
  std::string path;
  std::vector<Item> items;
  std::vector<Argument> arguments;  // All that it reads and does not have. Some may have no name.
  std::vector<size_t> results;
  std::string method = "forward";
};

Call FindCalls(const Variant& variant, Module& root);

// Adds the calls that `items` make, and all that those make, to the list at their module's id.
void ListCalls(std::vector<Item>& items, std::map<size_t, std::vector<Call*>>& calls);

// Whether nn.Sequential would do the same.
bool IsChain(const Call& call);

}  // namespace gconv::readable::tree
