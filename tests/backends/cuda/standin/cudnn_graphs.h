#pragma once

#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include <cudnn_graph.h>

#include "standin/violation.h"

namespace gconv::standin {

// The attributes that were set in a descriptor.
struct Record {
  using Name = cudnnBackendAttributeName_t;

  cudnnBackendDescriptorType_t type;
  std::map<Name, std::vector<std::byte>> values;
  std::map<Name, std::vector<std::shared_ptr<const Record>>> parts;
  std::vector<cudnnBackendNumericalNote_t> notes;  // Of a configuration's engine.
  bool has_handle = false;
  bool finalized = false;

  const Record& Part(Name name) const { return *parts.at(name).at(0); }

  template <typename T>
  std::vector<T> All(Name name) const {
    Require(values.contains(name), CUDA_ERROR_INVALID_VALUE, "attribute {} is not set", +name);
    std::vector<T> all(values.at(name).size() / sizeof(T));
    std::memcpy(static_cast<void*>(all.data()), values.at(name).data(), all.size() * sizeof(T));
    return all;
  }

  template <typename T>
  T One(Name name) const {
    return All<T>(name).at(0);
  }
};

// Checks an engine configuration against a variant pack, and returns the work of executing it. Two
// operation graphs are modelled: attention, and a convolution with a chain of pointwise operations.
std::function<void()> WorkOfGraph(const Record& configuration, const Record& pack);

}  // namespace gconv::standin
