// Given: Element, Reduction and kCombine. The output already holds the data. Sorting has put the
// updates to each row side by side and in order, so one thread can make all of an element's.

extern "C" __global__ void Scatter(const __grid_constant__ GatherArguments arguments) {
  // After a fault the indices may be wrong, and the output may be state.
  if (arguments.fault != 0 && At<Fault>(arguments.fault, 0).raised != 0) {
    return;
  }
  const auto update_at = [&](I64 position) { return At<I64>(arguments.order, position); };
  const auto row_at = [&](I64 position) {
    const bool inside = position >= 0 && position < arguments.count;
    return inside ? At<I64>(arguments.indices, update_at(position)) : -1;
  };
  ForEachPack(arguments.count, arguments.inner, [&](I64 position, I64 column) {
    const auto place = [&](Address matrix, I64 row) {
      return Place{matrix, row * arguments.inner + column, arguments.inner - column};
    };
    const I64 row = row_at(position);
    const Place target = place(arguments.output, row);
    if constexpr (kCombine) {
      if (row_at(position - 1) != row) {
        Pack<Element> total = LoadPack<Element>(target);
        for (; row_at(position) == row; ++position) {
          const auto update = LoadPack<Element>(place(arguments.data, update_at(position)));
          total = MakePack<Element>([&](int i) { return Reduction::Combine(total[i], update[i]); });
        }
        StorePack(target, total);
      }
    } else if (row_at(position + 1) != row) {
      StorePack(target, LoadPack<Element>(place(arguments.data, update_at(position))));
    }
  });
}
