#pragma once

#include <map>
#include <string>

#include "converters/readable/tree/instances.h"
#include "ir/module.h"

namespace gconv::readable::aten {

using Instances = std::map<std::string, const tree::Instance*>;

// Makes the state that of the modules which the code builds, and returns whether that changed it.
// The module has no functions. A tensor that the weights file lacks throws SourceError.
bool ApplyEdits(const Instances& instances, ir::Module& module);

// A layer that is printed as a class of its own may no longer do what torch's class does.
void ForgetStandardLayers(const Instances& instances, ir::State& state);

}  // namespace gconv::readable::aten
