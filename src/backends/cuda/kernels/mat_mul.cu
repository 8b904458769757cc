// Given: Element.

__device__ inline I64 OffsetIn(const Matrices& matrices, I64 batch, I64 row, I64 column) {
  return batch * matrices.batch_stride + OffsetIn(matrices, row, column);
}

// For the products that are tiny, or that cuBLASLt does not take.
extern "C" __global__ void MatMul(const __grid_constant__ MatMulArguments arguments) {
  ForEachItem(arguments.batch * arguments.m * arguments.n, [&](I64 item) {
    const I64 column = item % arguments.n;
    const I64 row = item / arguments.n % arguments.m;
    const I64 batch = item / arguments.n / arguments.m;
    Value<Element> total = 0;
    for (I64 i = 0; i < arguments.k; ++i) {
      const I64 left = OffsetIn(arguments.left, batch, row, i);
      const I64 right = OffsetIn(arguments.right, batch, i, column);
      total = Add(total, Mul(Load<Element>(arguments.left.address, left),
                             Load<Element>(arguments.right.address, right)));
    }
    Store<Element>(arguments.output.address, OffsetIn(arguments.output, batch, row, column), total);
  });
}
