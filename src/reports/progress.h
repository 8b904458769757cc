#pragma once

#include "gconv/module.h"
#include "ir/state.h"

namespace gconv::reports {

// Has the storages tell `progress` what share of their bytes has been read, whoever reads them.
void ReportReading(const Progress& progress, ir::State& state);

}  // namespace gconv::reports
