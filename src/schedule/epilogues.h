#pragma once

#include "schedule/schedule.h"

namespace gconv::plan {

// Makes an elementwise step the epilogue of an f32 product or convolution that nothing else reads,
// where it keeps that layout and cannot fault. It comes before the arena is laid out.
void FuseEpilogues(Schedule& schedule);

// The output of a product or convolution as one matrix, with a column for each feature.
View ResultMatrix(const Step& step);

}  // namespace gconv::plan
