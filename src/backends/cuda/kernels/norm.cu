// Given: Element, kCenter and kAddends.

template <bool kEven>
__device__ void NormOfRows(const RowArguments& arguments) {
  using Float = Value<Element>;
  const Float count = static_cast<Float>(arguments.size);
  ForEachRow(arguments.rows, [&](I64 index) {
    const Row<Element, kAddends, kEven> row(arguments, index);
    const Float mean =
        kCenter ? row.template Reduce<Sum<Float>>([](Float x) { return x; }) / count : 0;
    // The variance is taken about the mean, since the mean of squares cancels under a large one.
    const Float variance =
        row.template Reduce<Sum<Float>>([&](Float x) { return (x - mean) * (x - mean); }) / count;
    const Float factor = 1 / sqrt(variance + static_cast<Float>(arguments.epsilon));
    row.Transform([&](I64 column, const Pack<Float>& x) {
      const auto scale = row.PackOf(arguments.scale, /*stride=*/0, column);
      const auto bias = row.PackOf(arguments.bias, /*stride=*/0, column);
      return MakePack<Element>([&](int i) { return (x[i] - mean) * factor * scale[i] + bias[i]; });
    });
  });
}

extern "C" __global__ void Norm(const __grid_constant__ RowArguments arguments) {
  arguments.even ? NormOfRows<true>(arguments) : NormOfRows<false>(arguments);
}
