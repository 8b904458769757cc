// Given: Element and kLog.

template <bool kEven>
__device__ void SoftmaxOfRows(const RowArguments& arguments) {
  using Float = Value<Element>;
  ForEachRow(arguments.rows, [&](I64 index) {
    const Row<Element, /*kAddends=*/0, kEven> row(arguments, index);
    const Float peak = row.template Reduce<Maximum<Float>>([](Float x) { return x; });
    const Float total = row.template Reduce<Sum<Float>>([&](Float x) { return exp(x - peak); });
    const Float normaliser = kLog ? log(total) : 1 / total;
    row.Transform([&](I64, const Pack<Float>& x) {
      return MakePack<Element>(
          [&](int i) { return kLog ? x[i] - peak - normaliser : exp(x[i] - peak) * normaliser; });
    });
  });
}

extern "C" __global__ void Softmax(const __grid_constant__ RowArguments arguments) {
  arguments.even ? SoftmaxOfRows<true>(arguments) : SoftmaxOfRows<false>(arguments);
}
