#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include "base/cancellation.h"
#include "base/thread_pool.h"

namespace gconv::extension {

// Releases the GIL while it lives, and runs Python's signal handlers now and then. What one raises,
// such as KeyboardInterrupt, ends the work.
class Interruptible {
 private:
  // Only the main thread runs handlers, so the others need not wait for the GIL.
  static void RunSignalHandlers() {
    if (ThreadId() == getpid()) {
      const nanobind::gil_scoped_acquire acquired;
      if (PyErr_CheckSignals() != 0) {
        throw nanobind::python_error();
      }
    }
  }

  Cancellation cancellation_{RunSignalHandlers};
  nanobind::gil_scoped_release released_;
};

using WithoutGil = nanobind::call_guard<Interruptible>;

}  // namespace gconv::extension
