#pragma once

#include <string>

namespace gconv::readable {

// A file's code in order, less its heading and its settings. Each definition in the preamble and
// the support code starts with two blank lines.
struct Sections {
  std::string excuses;  // The linter's rules that the model makes the code break, as ", B006".
  std::string imports;
  std::string preamble;          // Support code that the next two need as soon as they are read.
  std::string compile_settings;  // The statement `COMPILE = ...`, if there is one.
  std::string model;             // The statement `class Model(torch.nn.Module): ...`.
  std::string support;
};

}  // namespace gconv::readable
