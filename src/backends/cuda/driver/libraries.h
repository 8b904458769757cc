#pragma once

#include <string>
#include <vector>

#include "base/shared_library.h"

// No CUDA library is linked, so gconv starts at once and runs where they are missing. Each is a
// table of Functions, loaded on first use.

namespace gconv::cuda {

// Loads one of the toolkit's libraries, under any of these sonames. A process can have only one
// library of each name, and torch refuses a cuDNN that is older than its own. So this takes the one
// that is loaded, else pip's as torch would, else that on the loader's path or in a toolkit.
SharedLibrary LoadToolkitLibrary(const std::vector<std::string>& names);

// What one of the libraries is, for the user to see.
struct Installation {
  std::string version;
  std::string path;
};

// Throws kDevice. Each library specialises it for its own status type.
template <typename Status>
[[noreturn]] void ThrowFailure(const char* function, Status status);

template <typename Signature>
class Function;

template <typename Result, typename... Parameters>
class Function<Result(Parameters...)> {
 public:
  Function(const SharedLibrary& library, const char* name) : name_(name) {
    library.Bind(name, pointer_);
  }

  // Throws unless the result is 0, which means success in every CUDA library.
  void operator()(Parameters... arguments) const {
    if (const Result status = pointer_(arguments...); status != Result{}) {
      ThrowFailure(name_, status);
    }
  }

  Result Unchecked(Parameters... arguments) const { return pointer_(arguments...); }

 private:
  const char* name_;
  Result (*pointer_)(Parameters...) = nullptr;
};

}  // namespace gconv::cuda

// Declares a member of a table, after its `library`. The vendor's macros are expanded before the
// name becomes a string: cuMemAlloc means cuMemAlloc_v2, and the plain symbol is a 32-bit relic.
// NOLINTBEGIN(bugprone-macro-parentheses): `member` is a name.
#define GCONV_CUDA_FUNCTION(member, function) \
  Function<decltype(function)> member {       \
    library, GCONV_CUDA_STRING(function)      \
  }
#define GCONV_CUDA_STRING(name) #name
// NOLINTEND(bugprone-macro-parentheses)
