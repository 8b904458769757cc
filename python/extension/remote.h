#pragma once

#include <nanobind/nanobind.h>

#include "gconv/module.h"

namespace gconv::extension {

// Opens the archive that a gconv._storage.urls.RemoteFile stands for, or with `is_index` the
// distributed checkpoint that it lists. This needs the GIL. The module's storages take it from
// several threads, so they must be read without it.
Module OpenRemote(nanobind::handle remote, bool is_index);

}  // namespace gconv::extension
