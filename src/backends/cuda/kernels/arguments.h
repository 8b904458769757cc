#pragma once

// Each kernel's one parameter. The host compiles this file too, so the two cannot disagree about a
// size. NVRTC has no standard library, hence the plain arrays and the integer names.

// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace gconv::cuda {

using I64 = long long;
using U64 = unsigned long long;
using Address = U64;

// The threads in a block: whole warps, up to the most.
inline constexpr int kWarpSize = 32;
inline constexpr int kMaxThreads = 256;

// A thread takes this many neighbouring elements at a time, in one access where it can.
inline constexpr int kPackSize = 4;
inline constexpr int kWidestAccess = 16;  // In bytes.

// A size that indices are divided by. A GPU has no instruction for that, so they are multiplied.
struct Divisor {
  I64 value;
  U64 multiplier;
  int shift;
};

// The first fault of a run. Kernels carry on with a safe value, since a trap would ruin CUDA for
// the whole process.
struct Fault {
  unsigned raised;
  unsigned op;  // A prim::MapOp.
  I64 step;
  I64 first;
  I64 second;
};

inline constexpr int kMaxAxes = 8;
inline constexpr int kMaxInputs = 12;
inline constexpr int kMaxLiterals = 64;

struct Strided {
  Address address;
  I64 strides[kMaxAxes];
};

// The innermost axis is the first. The count and the shape are in packs along it.
struct ElementwiseArguments {
  I64 count;
  I64 width;  // Of the innermost axis, in elements.
  int rank;
  // Whether all packs are whole and aligned, and have kEvenPackSize elements, and all indices fit
  // in 31 bits.
  bool even;
  Divisor shape[kMaxAxes];
  Strided output;
  Strided inputs[kMaxInputs];
  U64 literals[kMaxLiterals];
  Address fault;
  I64 step;
};

// For Scatter too, whose updates are the `data`.
struct GatherArguments {
  Address data;
  Address indices;
  Address output;
  I64 outer;
  I64 size;
  I64 count;
  I64 inner;
  // For Scatter alone: the stable order that sorts the indices, and the run's Fault or 0.
  Address order;
  Address fault;
};

inline constexpr int kMaxAddends = 2;
inline constexpr int kHeldPacks = 4;  // Of a row, by each thread.

struct RowArguments {
  Address input;
  Address output;
  I64 rows;
  I64 size;
  bool even;  // Whether all packs are whole and aligned.
  // For Norm alone.
  Address scale;
  Address bias;
  double epsilon;
  Address addends[kMaxAddends];
  I64 addend_strides[kMaxAddends];  // From one row to the next.
};

// Rows that are each cut into parts, for as many blocks. With more than one part, a first launch
// writes the total of each to `partials`, and a second reads them.
struct PartArguments {
  Address input;
  Address output;
  Address partials;
  I64 rows;
  I64 size;
  I64 parts;
  I64 part_size;
  bool has_partials;
  ElementwiseArguments epilogue;  // For Reduce alone, whose results are one row.
};

inline constexpr int kMaxPartialSize = 16;

// One pass of a merge sort. The first has no `sorted`, and makes runs of kFirstRun.
struct SortArguments {
  Address input;
  Address sorted;  // Columns, in sorted runs of length `run`.
  Address output;  // The same, in runs of twice that.
  I64 rows;
  I64 size;
  I64 run;
};

inline constexpr int kFirstRun = 64;

struct Matrices {
  Address address;
  I64 batch_stride;
  I64 row_stride;
  I64 column_stride;
};

// [batch, m, k] times [batch, k, n].
struct MatMulArguments {
  Matrices left;
  Matrices right;
  Matrices output;
  I64 batch;
  I64 m;
  I64 n;
  I64 k;
};

// A thread reads a weight in patches: kRuns runs, each of kRun elements that are neighbours.
inline constexpr int kRun = 8;
inline constexpr int kRuns = 4;

// A matrix of floats, or of levels whose scales and zero points have a row for each block.
struct Weights {
  I64 rows;
  I64 columns;
  Matrices elements;
  int parameters;  // 1 with scales, and 2 with zero points as well.
  Matrices scales;
  Matrices zero_points;
  Divisor block_size;
  bool even;  // Whether every run is whole and aligned, and no patch passes the last row.
};

inline constexpr int kMatVecBand = 4;
// Where runs go across a weight, so many threads of a block take neighbouring ones.
inline constexpr int kThreadsAcross = 8;

// [m, k], with dense rows, times a weight. Where the weight is even, so are those rows.
struct MatVecArguments {
  Matrices left;
  Weights weights;
  I64 m;
  Divisor bands;
  I64 jobs;
  ElementwiseArguments epilogue;  // Of rank 2. Its first input is the product.
};

// Some columns of a weight, as a dense matrix of f32 whose runs go the same way.
struct DequantizeArguments {
  Weights weights;
  Address output;
  I64 first;
  I64 columns;
};

// [batch, heads, rows, columns].
struct Heads {
  Address address;
  I64 strides[4];
};

inline constexpr int kMaxEdits = 8;

// The rows of a product that one warp takes.
inline constexpr int kBandRows = 16;

// One job: a block finds so many rows of one head's result, and at most so many bytes of each.
inline constexpr int kAttentionThreads = 128;
inline constexpr int kAttentionQueries = kAttentionThreads / kWarpSize * kBandRows;
inline constexpr int kMaxSpanBytes = 256;
inline constexpr int kMaxKeysInTile = 64;
// A partial is a query's peak and total, and then its sums, all in f32.
inline constexpr int kPartialHeader = 2;

struct AttentionArguments {
  Heads query;
  Heads key;
  Heads value;
  Heads output;
  Heads masks[kMaxEdits];
  Heads lengths;  // Its address is 0 if every query sees all the keys.
  float numbers[kMaxEdits];
  int mask_count;
  Divisor heads;
  Divisor heads_per_group;
  Divisor bands;   // Of kAttentionQueries, in a head.
  Divisor slices;  // Of a result's width.
  I64 queries;
  I64 keys;
  I64 depth;
  I64 width;
  I64 jobs;
  // With the keys in more than one part, a first launch writes a partial for each part of each
  // query, and a second merges them.
  Divisor parts;
  Address partials;
  bool has_partials;
};

inline constexpr int kWindowAxes = 3;

struct WindowAxis {
  I64 input_size = 1;
  I64 output_size = 1;
  I64 taps = 1;
  I64 stride = 1;
  I64 dilation = 1;
  I64 padding = 0;
};

// A range of a window's positions over a channels-last input, counted across the whole batch.
struct WindowArguments {
  Address input;
  Address output;  // Of the range's first position.
  I64 first;
  I64 positions;
  I64 channels;
  I64 groups = 1;
  WindowAxis axes[kWindowAxes];
};

}  // namespace gconv::cuda
// NOLINTEND(modernize-avoid-c-arrays)
