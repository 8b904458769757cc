#pragma once

#include <optional>
#include <span>

#include "schedule/schedule.h"

// Layout operators as arithmetic on strides.

namespace gconv::schedule {

// An order of axes in memory, outermost first.
using Layout = Shape;

Layout RowMajor(size_t rank);
Layout ColumnMajor(size_t rank);  // In the last two axes.
Layout ChannelsLast(size_t rank);

// The order in which `view` steps through memory. Axes that it does not step along stay in place.
Layout LayoutOf(const View& view);

Shape DenseStrides(const Shape& shape, const Layout& layout);
bool IsDense(const View& view, const Layout& layout);

View Permuted(View view, const Shape& order);
View Broadcasted(View view, const Shape& shape);
View Sliced(View view, const prim::Slice& slice, const Shape& shape);

// Returns nothing if the reshape needs a copy.
std::optional<View> Reshaped(View view, const Shape& shape);

// Coalesces the axes of views that share a shape, and orders them as they are in `output`'s memory.
void CoalesceAxes(View& output, std::span<View> inputs);

}  // namespace gconv::schedule
