// What the kernels that work along rows have in common. All of a block's threads make each call.

// Folds `term(value, column)` into `total` for each element of a pack, up to the column `end`.
template <typename Reduction, typename Total, typename Element, typename Term>
__device__ Total FoldPack(Total total, const Pack<Element>& pack, I64 column, I64 end, Term term) {
#pragma unroll
  for (int i = 0; i < kPackSize; ++i) {
    if (column + i < end) {
      total = Reduction::Combine(total, term(pack[i], column + i));
    }
  }
  return total;
}

// A row that a block goes over several times. Each thread reads its first kHeldPacks packs only
// once, into registers.
template <typename Element, int kAddends, bool kEven>
class Row {
 public:
  using Values = Pack<Value<Element>>;

  // Past the row's end its start is read again, since a branch would make each load wait in turn.
  __device__ Row(const RowArguments& arguments, I64 row) : arguments_(arguments), row_(row) {
#pragma unroll
    for (int turn = 0; turn < kHeldPacks; ++turn) {
      held_[turn] = Fetch(Column(turn) < arguments.size ? Column(turn) : 0);
    }
  }

  // From the same row of another matrix, whose rows are `stride` apart.
  __device__ Pack<Element> PackOf(Address matrix, I64 stride, I64 column) const {
    return LoadPack<Element, kEven>(PlaceIn(matrix, stride, column));
  }

  // Reduces `term(value)`.
  template <typename Reduction, typename Term>
  __device__ auto Reduce(Term term) const {
    auto own = Reduction::Identity();
    ForOwnPacks([&](I64 column, const Values& pack) {
      own = FoldPack<Reduction>(own, pack, 0, kEven ? kPackSize : arguments_.size - column,
                                [&](Value<Element> value, I64) { return term(value); });
    });
    return ReduceBlock<Reduction>(own);
  }

  // Writes `compute(column, pack)` to the same row of the output.
  template <typename Compute>
  __device__ void Transform(Compute compute) const {
    ForOwnPacks([&](I64 column, const Values& pack) {
      StorePack<kEven>(PlaceIn(arguments_.output, arguments_.size, column), compute(column, pack));
    });
  }

 private:
  static __device__ I64 Column(U32 turn) { return (turn * blockDim.x + threadIdx.x) * kPackSize; }

  __device__ Place PlaceIn(Address matrix, I64 stride, I64 column) const {
    return {matrix, row_ * stride + column, arguments_.size - column};
  }

  __device__ Values Fetch(I64 column) const {
    const auto own = PackOf(arguments_.input, arguments_.size, column);
    Values sums = MakePack<Value<Element>>([&](int i) { return own[i]; });
#pragma unroll
    for (int term = 0; term < kAddends; ++term) {
      const auto addend = PackOf(arguments_.addends[term], arguments_.addend_strides[term], column);
      sums = MakePack<Value<Element>>([&](int i) { return sums[i] + addend[i]; });
    }
    return sums;
  }

  template <typename Visit>
  __device__ void ForOwnPacks(Visit visit) const {
#pragma unroll
    for (int turn = 0; turn < kHeldPacks; ++turn) {
      if (Column(turn) < arguments_.size) {
        visit(Column(turn), held_[turn]);
      }
    }
#pragma unroll 1
    for (I64 column = Column(kHeldPacks); column < arguments_.size;
         column += blockDim.x * kPackSize) {
      visit(column, Fetch(column));
    }
  }

  const RowArguments& arguments_;
  I64 row_;
  Values held_[kHeldPacks];
};

// The columns of one row that one block takes.
struct Part {
  I64 row;
  I64 index;
  I64 begin;
  I64 end;
};

template <typename Visit>
__device__ void ForEachPart(const PartArguments& arguments, Visit visit) {
  ForEachRow(arguments.rows * arguments.parts, [&](I64 item) {
    const I64 index = item % arguments.parts;
    const I64 begin = index * arguments.part_size;
    visit(Part{item / arguments.parts, index, begin,
               Min(begin + arguments.part_size, arguments.size)});
  });
}

template <typename Reduction>
__device__ auto& Partial(const PartArguments& arguments, I64 row, I64 part) {
  using Total = decltype(Reduction::Identity());
  static_assert(sizeof(Total) <= kMaxPartialSize);
  return At<Total>(arguments.partials, row * arguments.parts + part);
}

// Reduces the first `count` partials of a row.
template <typename Reduction>
__device__ auto ReducePartials(const PartArguments& arguments, I64 row, I64 count) {
  return ReduceRow<Reduction>(count,
                              [&](I64 part) { return Partial<Reduction>(arguments, row, part); });
}

// Reduces `term(value, column)` along a part.
template <typename Element, typename Reduction, typename Term>
__device__ auto ReducePart(const PartArguments& arguments, const Part& part, Term term) {
  auto own = Reduction::Identity();
  const I64 step = blockDim.x * kPackSize;
  for (I64 column = part.begin + threadIdx.x * kPackSize; column < part.end; column += step) {
    const Place place = {arguments.input, part.row * arguments.size + column, part.end - column};
    own = FoldPack<Reduction>(own, LoadPack<Element>(place), column, part.end, term);
  }
  return ReduceBlock<Reduction>(own);
}

// Either launch of a reduction. One thread calls `finish(row, total)` for each row.
template <typename Element, typename Reduction, typename Term, typename Finish>
__device__ void ReduceRows(const PartArguments& arguments, Term term, Finish finish) {
  if (arguments.has_partials) {
    ForEachRow(arguments.rows, [&](I64 row) {
      const auto total = ReducePartials<Reduction>(arguments, row, arguments.parts);
      if (threadIdx.x == 0) {
        finish(row, total);
      }
    });
    return;
  }
  ForEachPart(arguments, [&](const Part& part) {
    const auto total = ReducePart<Element, Reduction>(arguments, part, term);
    if (threadIdx.x == 0 && arguments.parts == 1) {
      finish(part.row, total);
    } else if (threadIdx.x == 0) {
      Partial<Reduction>(arguments, part.row, part.index) = total;
    }
  });
}
