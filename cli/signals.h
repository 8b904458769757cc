#pragma once

namespace gconv::cli {

// Makes SIGHUP, SIGINT and SIGTERM remove the main thread's temporary files before they end the
// process, and a write past the file size limit fail like any other.
void InstallSignalHandlers();

}  // namespace gconv::cli
