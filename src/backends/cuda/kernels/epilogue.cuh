// What a kernel gives Evaluate, to run its epilogue on one result that has not been rounded.
template <typename Result>
struct EpilogueCursor {
  static constexpr int kSize = 1;

  const ElementwiseArguments& arguments;
  I64 row;
  I64 column;
  Result result;

  template <typename Type>
  __device__ Type& In(const Strided& matrix) const {
    return At<Type>(matrix.address, row * matrix.strides[1] + column * matrix.strides[0]);
  }

  template <typename Type>
  __device__ Pack<Value<Type>, 1> Load(int input) const {
    return {input == 0 ? static_cast<Value<Type>>(result)
                       : Widen(In<Type>(arguments.inputs[input]))};
  }

  template <typename Type>
  __device__ void Store(const Pack<Type, 1>& pack) const {
    In<Type>(arguments.output) = pack.elements[0];
  }
};
