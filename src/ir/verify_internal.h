#pragma once

#include <utility>

#include "base/error.h"
#include "ir/module.h"

// Shared by the two halves of the verifier.

namespace gconv::ir::internal {

template <typename... Args>
void Require(bool holds, fmt::format_string<Args...> pattern, Args&&... arguments) {
  if (!holds) {
    Fail(ErrorCode::kBadFile, pattern, std::forward<Args>(arguments)...);
  }
}

// Where a datum appears, which decides the references that it may hold.
enum class Place { kPlainData, kSignature, kNode };

void VerifyType(const Type& type, int depth = 0);
void VerifyDatum(const State& state, const Datum& datum, Place place, int depth = 0);
void VerifyFunction(const State& state, const Function& function);

}  // namespace gconv::ir::internal
