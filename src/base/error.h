#pragma once

#include <utility>

#include "base/format.h"
#include "gconv/error.h"

namespace gconv {

// Throws an Error. Pass any name that comes from a model through Quote.
template <typename... Args>
[[noreturn]] void Fail(ErrorCode code, fmt::format_string<Args...> pattern, Args&&... arguments) {
  throw Error(code, VFormat(pattern, fmt::make_format_args(arguments...)));
}

// Calls `body`, and puts "<where>: " before the message of an Error that it throws. `where` is a
// string, or a function that makes one if that is too costly to do for every call.
template <typename Where, typename Body>
decltype(auto) WithContext(const Where& where, Body&& body) {
  try {
    return std::forward<Body>(body)();
  } catch (const Error& error) {
    if constexpr (std::is_invocable_v<Where>) {
      Fail(error.code(), "{}: {}", where(), error.what());
    } else {
      Fail(error.code(), "{}: {}", where, error.what());
    }
  }
}

}  // namespace gconv
