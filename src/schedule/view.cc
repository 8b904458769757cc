#include "schedule/view.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <vector>

namespace gconv::schedule {

Layout RowMajor(size_t rank) {
  Layout layout(rank);
  std::iota(layout.begin(), layout.end(), 0);
  return layout;
}

Layout ColumnMajor(size_t rank) {
  Layout layout = RowMajor(rank);
  std::swap(layout[rank - 2], layout[rank - 1]);
  return layout;
}

Layout ChannelsLast(size_t rank) {
  Layout layout = RowMajor(rank);
  std::rotate(layout.begin() + 1, layout.begin() + 2, layout.end());
  return layout;
}

Layout LayoutOf(const View& view) {
  Layout layout = RowMajor(view.shape.size());
  Shape moving;
  std::ranges::copy_if(layout, std::back_inserter(moving), [&](int64_t axis) {
    return view.shape[axis] > 1 && view.strides[axis] != 0;
  });
  Shape sorted = moving;
  std::ranges::sort(sorted, {},
                    [&](int64_t axis) { return std::pair(-std::abs(view.strides[axis]), axis); });
  for (size_t i = 0; i < moving.size(); ++i) {
    layout[moving[i]] = sorted[i];
  }
  return layout;
}

Shape DenseStrides(const Shape& shape, const Layout& layout) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t i = layout.size(); i-- > 0;) {
    strides[layout[i]] = stride;
    stride *= shape[layout[i]];
  }
  return strides;
}

bool IsDense(const View& view, const Layout& layout) {
  const View ordered = Permuted(view, layout);
  return IsContiguous(ordered.shape, ordered.strides);
}

View Permuted(View view, const Shape& order) {
  const Shape shape = view.shape;
  const Shape strides = view.strides;
  for (size_t axis = 0; axis < order.size(); ++axis) {
    view.shape[axis] = shape[order[axis]];
    view.strides[axis] = strides[order[axis]];
  }
  return view;
}

View Broadcasted(View view, const Shape& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    view.strides[axis] *= view.shape[axis] == shape[axis] ? 1 : 0;
  }
  view.shape = shape;
  return view;
}

View Sliced(View view, const prim::Slice& slice, const Shape& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    view.offset += slice.starts[axis] * view.strides[axis];
    view.strides[axis] *= slice.steps[axis];
  }
  view.shape = shape;
  return view;
}

std::optional<View> Reshaped(View view, const Shape& shape) {
  // From the innermost axis out, each new axis is cut from a run of evenly spaced elements.
  Shape strides(shape.size());
  size_t source = view.shape.size();
  int64_t run = 1;
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    while (run % shape[axis] != 0) {
      if (view.shape[--source] == 1) {
        continue;
      }
      if (run == 1) {
        stride = view.strides[source];
      } else if (view.strides[source] != run * stride) {
        return std::nullopt;
      }
      run *= view.shape[source];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    run /= shape[axis];
  }
  view.shape = shape;
  view.strides = std::move(strides);
  return view;
}

void CoalesceAxes(View& output, std::span<View> inputs) {
  std::vector<View*> views = {&output};
  for (View& input : inputs) {
    views.push_back(&input);
  }
  Shape shape;
  std::vector<Shape> strides(views.size());
  for (const int64_t axis : LayoutOf(output)) {
    const int64_t size = output.shape[axis];
    if (size == 1) {
      continue;
    }
    bool merges = !shape.empty();
    for (size_t i = 0; i < views.size() && merges; ++i) {
      merges = strides[i].back() == views[i]->strides[axis] * size;
    }
    if (!merges) {
      shape.push_back(1);
    }
    shape.back() *= size;
    for (size_t i = 0; i < views.size(); ++i) {
      strides[i].resize(shape.size());
      strides[i].back() = views[i]->strides[axis];
    }
  }
  for (size_t i = 0; i < views.size(); ++i) {
    views[i]->shape = shape.empty() ? Shape{1} : shape;
    views[i]->strides = shape.empty() ? Shape{1} : strides[i];
  }
}

}  // namespace gconv::schedule
