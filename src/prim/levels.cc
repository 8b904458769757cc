#include "prim/levels.h"

#include <vector>

#include "base/elements.h"

namespace gconv::prim {

Array DequantizedWeight(const QuantizedMatMul& op, std::span<const Array> operands,
                        int64_t columns) {
  const int64_t depth = operands[0].shape[2];
  const std::byte* levels = operands[1].data.bytes().data();
  const auto parameter = [&](const Array& array, int64_t row, int64_t column) {
    const int64_t block = row / op.block_size % array.shape[1];
    const int64_t index = column % array.shape[0] * array.shape[1] + block;
    double number = 0;
    LoadElements<double>(array.dtype, array.data.bytes().data() + index * ByteWidth(array.dtype),
                         {&number, 1});
    return number;
  };
  std::vector<double> weight;
  for (int64_t row = 0; row < depth; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t index = row * op.row_step + column * op.column_step;
      const int level = LevelBits(levels, BitWidth(op.levels), index) ^ SignBit(op.levels);
      const double zero_point = operands.size() > QuantizedMatMul::kZeroPoints
                                    ? parameter(operands.back(), row, column)
                                    : MiddleLevel(op.levels);
      weight.push_back((level - zero_point) * parameter(operands[2], row, column));
    }
  }
  return MakeArray(DType::kFloat32, {1, depth, columns}, weight);
}

std::array<Array, 2> CenteredOperands(std::span<const Array> operands) {
  const auto centered = [](const Array& levels, int64_t zero_point) {
    std::vector<int64_t> numbers = ToVector<int64_t>(levels);
    for (int64_t& number : numbers) {
      number -= zero_point;
    }
    return MakeArray(DType::kInt64, levels.shape, numbers);
  };
  const DType weight = operands[1].dtype;
  return {centered(operands[0], ToVector<int64_t>(operands[2])[0]),
          centered(operands[1], MiddleLevel(weight) - SignBit(weight))};
}

}  // namespace gconv::prim
