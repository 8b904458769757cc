#pragma once

#include <functional>
#include <string>

namespace gconv {

// A writer calls this for each thing that its format has no place for, such as "the compile
// settings", and does so before it writes anything. The handler throws to refuse the loss.
using LossHandler = std::function<void(const std::string& what)>;

}  // namespace gconv
