// Given: Element; kSpan, the most of a head's depth or width that is in shared memory at once;
// kZeroWeights; kZeroHiddenRows, and LastMask, the type of the mask that it reads; and ApplyEdits,
// which calls a Score's methods in turn.
//
// A block takes kAttentionQueries queries of one head, a band to each warp, and kSpan columns of
// their result. It goes through its part of the keys a tile at a time, keeping a running softmax
// for each query. A tile's values arrive while its scores are computed, and the next keys while
// those values are summed.

// As many as leave the tiles within the 48 KiB that any kernel may have.
constexpr int kKeys = kSpan * sizeof(Element) < kMaxSpanBytes ? kMaxKeysInTile : kMaxKeysInTile / 2;

__device__ inline I64 OffsetOf(const Heads& heads, I64 batch, I64 head, I64 row, I64 column) {
  return batch * heads.strides[0] + head * heads.strides[1] + row * heads.strides[2] +
         column * heads.strides[3];
}

struct Score {
  const AttentionArguments& arguments;
  I64 batch;
  I64 head;
  I64 query;
  I64 first_key;  // Of the tile.
  int key;        // Within it.
  float value;

  template <typename Type>
  __device__ auto Mask(int mask) const {
    const Heads& heads = arguments.masks[mask];
    const Type* row = &At<Type>(heads.address, OffsetOf(heads, batch, head, query, first_key));
    return Widen(row[key * heads.strides[3]]);
  }

  __device__ void Scale(int edit) { value *= arguments.numbers[edit]; }
  __device__ void Squash() { value = tanh(value); }

  template <typename Type>
  __device__ void RoundTo() {
    value = Widen(Convert<Type>(value));
  }

  template <typename Type>
  __device__ void AddMask(int mask) {
    value += Mask<Type>(mask);
  }

  __device__ void Fill(int edit, int mask, bool where) {
    value = Mask<Bool>(mask) == where ? arguments.numbers[edit] : value;
  }
};

struct Shared {
  Tile<Element, kAttentionQueries, kSpan> queries;
  Tile<Element, kKeys, kSpan> keys;
  Tile<Element, kKeys, kSpan> values;
  Tile<Element, kAttentionQueries, kKeys> weights;
};

// What one thread does of one block's job.
class Attender {
 public:
  __device__ Attender(const AttentionArguments& arguments, Shared& shared, I64 job)
      : arguments_(arguments), shared_(shared), job_(job) {
    first_column_ = TakeIndex(job, arguments.slices) * kSpan;
    // Under a causal mask the last queries take longest, so they start first.
    first_query_ =
        (arguments.bands.value - 1 - TakeIndex(job, arguments.bands)) * kAttentionQueries;
    head_ = TakeIndex(job, arguments.heads);
    batch_ = job;
    group_ = head_;
    TakeIndex(group_, arguments.heads_per_group);
    static_assert(kAttentionQueries == 2 * kWarpSize);
    const I64 query = first_query_ + threadIdx.x % kWarpSize;
    keys_ = ReduceWarp<Maximum<I64>>(Max(LengthOf(query), LengthOf(query + kWarpSize)));
  }

  __device__ void Attend(I64 part) {
    const I64 begin = part * PartSize();
    const I64 end = Min(begin + PartSize(), keys_);
    __syncthreads();  // The last job has done with the tiles.
    if (begin < end) {
      StageFactors(begin, 0, /*with_queries=*/true);
    }
    for (I64 first_key = begin; first_key < end; first_key += kKeys) {
      Scores scores = Multiply(first_key);
      if (first_key + kKeys < end) {
        StageFactors(first_key + kKeys, 0, arguments_.depth > kSpan);
      }
      if (HasQueries()) {
        Edit(scores, first_key);
        Weigh(scores);
        __syncwarp();
        sums_.AddProduct</*kTranspose=*/false>(shared_.weights, shared_.values);
      }
    }
#pragma unroll
    for (float& total : totals_) {
      total = Sums::ReduceAcross<Sum<float>>(total);
    }
    if (arguments_.parts.value == 1) {
      Finish();
    } else if (begin < end) {
      WritePartials(part);
    }
  }

  __device__ void Merge() {
#pragma unroll 1
    for (I64 part = 0; part * PartSize() < keys_; ++part) {
#pragma unroll
      for (int i = 0; i < Sums::kRows; ++i) {
        if (const float* partial = PartialOf(part, i)) {
          const float peak = fmax(peaks_[i], partial[0]);
          const float shift = peak == Lowest<float>() ? 0 : peak;
          const float own = exp(peaks_[i] - shift);
          const float other = exp(partial[0] - shift);
          peaks_[i] = peak;
          totals_[i] = totals_[i] * own + partial[1] * other;
#pragma unroll
          for (int j = 0; j < Sums::kOwn; ++j) {
            sums_.at[i][j] =
                sums_.at[i][j] * own + partial[kPartialHeader + Sums::Column(j)] * other;
          }
        }
      }
    }
    Finish();
  }

 private:
  using Scores = Band<kKeys>;
  using Sums = Band<kSpan>;

  // Whether this thread's warp has any.
  __device__ bool HasQueries() const {
    return first_query_ + threadIdx.x / kWarpSize * kBandRows < arguments_.queries;
  }

  // Only the keys that are in use are shared out, in whole tiles.
  __device__ I64 PartSize() const {
    I64 tiles = (Max<I64>(keys_, 0) + kKeys - 1) / kKeys + arguments_.parts.value - 1;
    TakeIndex(tiles, arguments_.parts);
    return tiles * kKeys;
  }

  // Null if this thread's row `i` is past the last query.
  __device__ float* PartialOf(I64 part, int i) const {
    const I64 rows = Min<I64>(arguments_.queries, kAttentionQueries);
    const I64 row = (job_ * arguments_.parts.value + part) * rows + Sums::Row(i);
    return first_query_ + Sums::Row(i) < arguments_.queries
               ? &At<float>(arguments_.partials, row * (kPartialHeader + kSpan))
               : nullptr;
  }

  __device__ void WritePartials(I64 part) const {
#pragma unroll
    for (int i = 0; i < Sums::kRows; ++i) {
      if (float* partial = PartialOf(part, i)) {
        if (Sums::Column(0) == 0) {
          partial[0] = peaks_[i];
          partial[1] = totals_[i];
        }
#pragma unroll
        for (int j = 0; j < Sums::kOwn; ++j) {
          partial[kPartialHeader + Sums::Column(j)] = sums_.at[i][j];
        }
      }
    }
  }

  __device__ I64 LengthOf(I64 query) const {
    const Heads& lengths = arguments_.lengths;
    if (lengths.address == 0) {
      return arguments_.keys;
    }
    const I64 offset = OffsetOf(lengths, batch_, head_, Min(query, arguments_.queries - 1), 0);
    return Min(At<I64>(lengths.address, offset), arguments_.keys);
  }

  template <typename Target>
  __device__ void Stage(const Heads& source, I64 head, I64 row, I64 rows, I64 column, I64 columns,
                        Target& target) const {
    const I64 offset = OffsetOf(source, batch_, head, row, column);
    target.template Fill<kAttentionThreads>(&At<Element>(source.address, offset), rows - row,
                                            source.strides[2], columns - column, source.strides[3]);
  }

  __device__ void StageFactors(I64 first_key, I64 start, bool with_queries) const {
    const I64 depth = arguments_.depth;
    if (with_queries) {
      Stage(arguments_.query, head_, first_query_, arguments_.queries, start, depth,
            shared_.queries);
    }
    Stage(arguments_.key, group_, first_key, keys_, start, depth, shared_.keys);
  }

  // The first factors must be on their way. Afterwards their tiles are free, and the values are in.
  __device__ Scores Multiply(I64 first_key) const {
    Scores scores;
    for (I64 start = 0; start < arguments_.depth; start += kSpan) {
      if (start > 0) {
        StageFactors(first_key, start, /*with_queries=*/true);
      }
      AwaitTiles();
      if (start == 0) {
        Stage(arguments_.value, group_, first_key, keys_, first_column_, arguments_.width,
              shared_.values);
      }
      if (HasQueries()) {
        scores.AddProduct</*kTranspose=*/true>(shared_.queries, shared_.keys);
      }
      AwaitTiles();
    }
    return scores;
  }

  // Past the last query or key, masks are read at the last, so that no branch keeps loads apart.
  __device__ void Edit(Scores& scores, I64 first_key) const {
    const int last = static_cast<int>(Min<I64>(keys_ - first_key, kKeys)) - 1;
    int seen[Scores::kRows];
#pragma unroll
    for (int i = 0; i < Scores::kRows; ++i) {
      const I64 length = Max(LengthOf(first_query_ + Scores::Row(i)), first_key);
      seen[i] = static_cast<int>(Min<I64>(length - first_key, kKeys));
    }
    scores.ForEachOwn([&](int i, int j, float& value) {
      const I64 query = Min(first_query_ + Scores::Row(i), arguments_.queries - 1);
      const int column = Scores::Column(j);
      Score score = {arguments_, batch_, head_, query, first_key, Min(column, last), value};
      ApplyEdits(score);
      value = column < seen[i] ? score.value : Lowest<float>();
    });
  }

  // A score of NaN or inf spoils its query's total. For kZeroWeights it must spare the sums.
  __device__ void Weigh(Scores& scores) {
    float peaks[] = {peaks_[0], peaks_[1]};
    scores.ForEachOwn([&](int i, int, float score) {
      peaks[i] = kZeroWeights && score == Highest<float>() ? peaks[i] : fmax(peaks[i], score);
    });
    float shifts[Scores::kRows];
    float decays[Scores::kRows];
#pragma unroll
    for (int i = 0; i < Scores::kRows; ++i) {
      const float peak = Scores::ReduceAcross<Maximum<float>>(peaks[i]);
      shifts[i] = peak == Lowest<float>() ? 0 : peak;
      decays[i] = exp(peaks_[i] - shifts[i]);
      peaks_[i] = peak;
      totals_[i] *= decays[i];
    }
    sums_.ForEachOwn([&](int i, int, float& sum) { sum *= decays[i]; });
    scores.ForEachOwn([&](int i, int, float& score) {
      const float weight = exp(score - shifts[i]);
      totals_[i] += weight;
      score = kZeroWeights && !(weight < Highest<float>()) ? 0 : weight;
    });
    scores.CopyTo(shared_.weights);
  }

  __device__ bool IsHidden(I64 query) const {
    const I64 length = LengthOf(query);
    if (arguments_.mask_count == 0) {
      return length <= 0;
    }
    const Heads& mask = arguments_.masks[arguments_.mask_count - 1];
#pragma unroll 1
    for (I64 key = 0; key < length; ++key) {
      const I64 offset = OffsetOf(mask, batch_, head_, query, key);
      if (Load<LastMask>(mask.address, offset) != Lowest<float>()) {
        return false;
      }
    }
    return true;
  }

  __device__ void Finish() const {
    const int columns = static_cast<int>(Min<I64>(arguments_.width - first_column_, kSpan));
#pragma unroll
    for (int i = 0; i < Sums::kRows; ++i) {
      const float total = totals_[i];
      const I64 query = first_query_ + Sums::Row(i);
      if (query >= arguments_.queries) {
        continue;
      }
      const bool sound = total > 0 && total < Highest<float>();
      const bool hidden = kZeroHiddenRows && !sound && IsHidden(query);
      // A value that is not finite still gives NaN, as it does against a weight of 0.
      const float unsound = kZeroWeights ? 0 : __uint_as_float(~kSignBit);
      const float factor = sound ? 1 / total : unsound;
      const I64 start = OffsetOf(arguments_.output, batch_, head_, query, first_column_);
      Element* row = &At<Element>(arguments_.output.address, start);
#pragma unroll
      for (int j = 0; j < Sums::kOwn; ++j) {
        if (Sums::Column(j) < columns) {
          row[Sums::Column(j)] = Convert<Element>(hidden ? 0 : sums_.at[i][j] * factor);
        }
      }
    }
  }

  const AttentionArguments& arguments_;
  Shared& shared_;
  I64 job_;
  I64 batch_;
  I64 head_;
  I64 group_;  // The head of the key and value.
  I64 keys_;   // The most that any of the block's queries sees.
  I64 first_query_;
  I64 first_column_;
  float peaks_[Sums::kRows] = {Lowest<float>(), Lowest<float>()};
  float totals_[Sums::kRows] = {};  // Of this thread's weights alone, until the end.
  Sums sums_;
};

extern "C" __global__ void Attention(const __grid_constant__ AttentionArguments arguments) {
  __shared__ Shared shared;
  if (arguments.has_partials) {
    ForEachRow(arguments.jobs, [&](I64 job) { Attender(arguments, shared, job).Merge(); });
    return;
  }
  ForEachRow(arguments.jobs * arguments.parts.value, [&](I64 job) {
    const I64 part = TakeIndex(job, arguments.parts);
    Attender(arguments, shared, job).Attend(part);
  });
}
