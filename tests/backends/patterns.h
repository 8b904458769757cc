#pragma once

#include <string>
#include <vector>

#include "tests/backends/cases.h"

namespace gconv::test {

// A case that rewrites::Rewrite has a rule for, or that comes close and must be left alone.
struct Pattern {
  Case test_case;
  // The matmuls, convolutions, reductions, softmaxes, norms and attentions that it then has.
  std::string kernels;
};

inline std::ostream& operator<<(std::ostream& stream, const Pattern& pattern) {
  return stream << pattern.test_case;
}

// They are among BackendCases too.
const std::vector<Pattern>& Patterns();

}  // namespace gconv::test
