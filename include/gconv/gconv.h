#pragma once

// The whole of gconv's C++ interface. Link the CMake target gconv::gconv.

#include "gconv/dtype.h"
#include "gconv/error.h"
#include "gconv/history.h"
#include "gconv/module.h"
#include "gconv/repro.h"
#include "gconv/session.h"
#include "gconv/tensor.h"
#include "gconv/trace.h"
