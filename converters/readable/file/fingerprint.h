#pragma once

#include <string>

#include "ir/module.h"

namespace gconv::readable {

// A digest of what a module's graphs compute and of the types that they declare, whatever their
// values are called and however they are numbered. If code gives the fingerprint that was stored
// with it, then no edit has made its annotations stale.
std::string Fingerprint(const ir::Module& module);

}  // namespace gconv::readable
