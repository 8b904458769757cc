#pragma once

#include <span>
#include <string>
#include <string_view>

namespace gconv {

// A library loaded at run time, and never unloaded. Failures throw kDevice.
class SharedLibrary {
 public:
  // Loads the first of `candidates` that will load. `remedy` ends the message if none does.
  SharedLibrary(std::span<const std::string> candidates, std::string_view remedy);

  // Whether the process has a library with this soname, from whichever folder.
  static bool IsLoaded(const std::string& name);

  std::string path() const;

  template <typename Function>
  void Bind(const char* symbol, Function*& pointer) const {
    pointer = reinterpret_cast<Function*>(Find(symbol));
  }

 private:
  void* Find(const char* symbol) const;

  std::string name_;
  void* handle_ = nullptr;
};

}  // namespace gconv
