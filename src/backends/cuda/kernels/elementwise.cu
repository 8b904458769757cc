// Given: Element, the output's type; kInputs; kEvenPackSize; and Evaluate, which computes one pack
// from those that it asks a Cursor for.

// Where one pack lies in each operand. Finding that costs more than most programs, and far less
// where the step is even.
template <bool kEven, typename Index>
class Cursor {
 public:
  static constexpr int kSize = kEven ? kEvenPackSize : kPackSize;

  __device__ Cursor(const ElementwiseArguments& arguments, Index item) : arguments_(arguments) {
    column_ = TakeIndex(item, arguments.shape[0]) * kSize;
#pragma unroll
    for (int i = 0; i <= kInputs; ++i) {
      offsets_[i] = kEven ? column_ : column_ * Stride(i, 0);
    }
#pragma unroll 1
    for (int axis = 1; axis < arguments.rank; ++axis) {
      const Index index = TakeIndex(item, arguments.shape[axis]);
#pragma unroll
      for (int i = 0; i <= kInputs; ++i) {
        offsets_[i] += index * Stride(i, axis);
      }
    }
  }

  template <typename Type>
  __device__ Pack<Type, kSize> Load(int input) const {
    if constexpr (kEven) {
      return Whole<Type>(input);
    } else {
      return LoadPack<Type>(PlaceOf(input));
    }
  }

  __device__ void Store(const Pack<Element, kSize>& pack) const {
    if constexpr (kEven) {
      Whole<Element>(kInputs) = pack;
    } else {
      StorePack(PlaceOf(kInputs), pack);
    }
  }

 private:
  // The output follows the inputs.
  __device__ const Strided& Operand(int i) const {
    return i < kInputs ? arguments_.inputs[i] : arguments_.output;
  }

  __device__ Index Stride(int i, int axis) const {
    return static_cast<Index>(Operand(i).strides[axis]);
  }

  __device__ Place PlaceOf(int i) const {
    return {Operand(i).address, offsets_[i], arguments_.width - column_, Stride(i, 0)};
  }

  template <typename Type>
  __device__ Pack<Type, kSize>& Whole(int i) const {
    return Pack<Type, kSize>::From(At<Type>(Operand(i).address, offsets_[i]));
  }

  const ElementwiseArguments& arguments_;
  Index column_;
  Index offsets_[kInputs + 1];
};

template <bool kEven, typename Index>
__device__ void EvaluateAll(const ElementwiseArguments& arguments) {
  ForEachItem(arguments.count, [&](I64 item) {
    const Cursor<kEven, Index> cursor(arguments, static_cast<Index>(item));
    cursor.Store(Evaluate(arguments, cursor));
  });
}

extern "C" __global__ void Elementwise(const __grid_constant__ ElementwiseArguments arguments) {
  arguments.even ? EvaluateAll<true, I32>(arguments) : EvaluateAll<false, I64>(arguments);
}
