// Given: Reader.

template <bool kEven>
__device__ void DequantizePatches(const DequantizeArguments& arguments) {
  using OwnPatch = Patch<Reader::kRunsDown>;
  const Weights& weights = arguments.weights;
  // A line is a column where runs go down, and otherwise a row.
  const I64 lines = Reader::kRunsDown ? arguments.columns : weights.rows;
  const I64 length = Reader::kRunsDown ? weights.rows : arguments.columns;
  const I64 runs = (length + kRun - 1) / kRun;
  ForEachItem((lines + kRuns - 1) / kRuns * runs, [&](I64 item) {
    const I64 line = item / runs * kRuns;
    const I64 start = item % runs * kRun;
    OwnPatch patch = Reader::kRunsDown
                         ? Reader::template Read<kEven>(weights, start, arguments.first + line)
                         : Reader::template Read<kEven>(weights, line, arguments.first + start);
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
#pragma unroll
      for (int pack = 0; pack < kRun; pack += kPackSize) {
        if (line + run < lines) {
          const I64 at = start + pack;
          StorePack<kEven>({arguments.output, (line + run) * length + at, length - at},
                           MakePack<float>([&](int i) { return patch.OfRun(run, pack + i); }));
        }
      }
    }
  });
}

extern "C" __global__ void Dequantize(const __grid_constant__ DequantizeArguments arguments) {
  arguments.weights.even ? DequantizePatches<true>(arguments) : DequantizePatches<false>(arguments);
}
