#pragma once

#include <cstddef>
#include <cstdint>

namespace gconv::cpu {

// Some columns of an unpacked right matrix. Row k of tap t is `k * taps + t` rows down, as in a
// convolution's weight. Distances are counted in elements, and the bytes need no alignment.
struct Columns {
  const std::byte* first;
  int64_t count;
  int64_t taps = 1;
  int64_t depth;
  int64_t row_step;
  int64_t column_step;
};

// Packs the columns as [taps][depth][width] for the microkernel, with zeros after the last column.
void PackPanel(const Columns& columns, int64_t width, float* panel);
void PackPanel(const Columns& columns, int64_t width, double* panel);

}  // namespace gconv::cpu
