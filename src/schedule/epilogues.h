#pragma once

#include "schedule/schedule.h"

namespace gconv::schedule {

// Fuses an elementwise step into the matmul, convolution or reduction that produces its input, if
// `accepts` what that gives. The step must be that result's only user, keep its layout, and be
// unable to raise a runtime error. Call this before LayOutArena.
void FuseEpilogues(Schedule& schedule, bool (*accepts)(const Step& fused));

// The dtype of the result that a step's epilogue starts from.
DType ResultType(const Step& step);

// Views the output of such a step as one matrix, with a column for each feature.
View ResultMatrix(const Step& step);

}  // namespace gconv::schedule
