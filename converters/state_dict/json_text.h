#pragma once

#include <string>

#include "ir/datum.h"

namespace gconv::state_dict {

// Appends to a dict.
void Put(ir::Collection& dict, std::string key, ir::Datum item);

// Indents by `indent` spaces, or if that is negative writes one line. Throws kUnsupported unless
// `datum` is made of None, bools, integers, UTF-8 strings, lists, and dicts with such strings as
// keys.
std::string JsonText(const ir::Datum& datum, int indent = -1);

}  // namespace gconv::state_dict
