#pragma once

#include <string>

#include "ir/module.h"

// A module's graphs as JSON, for `gconv view`. All the text in it is escaped. Its form is private:
// python/gconv/_viewer/listing.py describes it.

namespace gconv::reports {

// Throws kUnsupported if there is no graph.
std::string ListGraphs(const ir::Module& module);

// The module as Diff compares it with `other`, so that the differences' places are its own.
std::string ListGraphsAsCompared(const ir::Module& module, const ir::Module& other);

// Traces and Examine name the ONNX nodes that the main method runs as. This gives an object from
// each such name to the id of the listed node that it came from. A session's graph has no nodes for
// the guards, and so has other names. The object is empty if the method cannot be lowered.
std::string ListOrigins(const ir::Module& module, bool in_session);

}  // namespace gconv::reports
