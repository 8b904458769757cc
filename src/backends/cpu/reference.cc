#include <algorithm>
#include <vector>

#include "backends/cpu/task.h"
#include "base/dtype.h"
#include "base/multi_index.h"
#include "prim/interpreter.h"
#include "schedule/instructions.h"

namespace gconv::cpu {

Task MakeReference(const schedule::Step& step) {
  return [&step, op = PrimitiveOf(step)](Addresses inputs, std::byte* output) {
    std::vector<Array> operands;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const schedule::View& view = step.inputs[i];
      operands.push_back(GatherStrided(view.dtype, inputs[i], view.shape, view.strides));
    }
    const schedule::View& view = step.output;
    const Array result = prim::Evaluate(op, operands, {view.dtype, view.shape});
    const int64_t width = ByteWidth(view.dtype);
    const std::byte* next = result.data.bytes().data();
    ForEachIndex(view.shape, [&](const Shape& index) {
      std::copy_n(next, width, output + Dot(index, view.strides) * width);
      next += width;
    });
  };
}

}  // namespace gconv::cpu
