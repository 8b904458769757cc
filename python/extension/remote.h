#pragma once

#include <nanobind/nanobind.h>

#include "gconv/module.h"

namespace gconv::extension {

// Opens the archive that a gconv._storage.urls.RemoteFile stands for. This needs the GIL. The
// module's storages take it from several threads, so they must be read without it.
Module OpenRemote(nanobind::handle remote);

}  // namespace gconv::extension
