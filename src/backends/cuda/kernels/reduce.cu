// Given: Input; Reduction; and the epilogue's Element and Evaluate.

extern "C" __global__ void Reduce(const __grid_constant__ PartArguments arguments) {
  ReduceRows<Input, Reduction>(
      arguments, [](Value<Input> value, I64) { return value; },
      [&](I64 row, Value<Input> total) {
        const EpilogueCursor<Value<Input>> cursor = {arguments.epilogue, 0, row, total};
        cursor.Store(Evaluate(arguments.epilogue, cursor));
      });
}
