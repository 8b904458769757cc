#include <algorithm>
#include <utility>

#include "api/internals.h"
#include "base/elements.h"

namespace gconv {

Tensor::Tensor(DType dtype, std::vector<int64_t> shape, std::span<const std::byte> bytes) {
  const std::optional<int64_t> count = CheckedElementCount(shape);
  if (!count || KindOf(dtype) == DTypeKind::kUndefined) {
    Fail(ErrorCode::kInvalidInput, "there can be no tensor of type {}", ToString(dtype, shape));
  }
  if (dtype == DType::kString) {
    try {
      UnpackStrings(bytes, *count);
    } catch (const Error& error) {
      throw Error(ErrorCode::kInvalidInput, error.what());
    }
  } else if (ByteCount(dtype, *count) != std::ssize(bytes)) {
    Fail(ErrorCode::kInvalidInput, "{} needs {} bytes, not {}", ToString(dtype, shape),
         ByteCount(dtype, *count), bytes.size());
  }
  impl_ = std::make_shared<const Impl>(Impl{{dtype, std::move(shape), Storage::Copy(bytes)}});
}

Tensor::Tensor(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

DType Tensor::dtype() const {
  return impl_->array.dtype;
}

const std::vector<int64_t>& Tensor::shape() const {
  return impl_->array.shape;
}

std::span<const std::byte> Tensor::bytes() const {
  return impl_->array.data.bytes();
}

std::string Describe(const NamedTensor& tensor) {
  constexpr int64_t kShown = 10;
  const Array& array = Internals::Of(tensor.tensor);
  const int64_t count = ElementCount(array.shape);
  std::string line = Format("{}: {}", Escape(tensor.name), ToString(array.dtype, array.shape));
  if (count == 0 || (!IsArithmetic(array.dtype) && array.dtype != DType::kString)) {
    return line;
  }
  line += " =";
  const std::string ending = count > kShown ? " ..." : "";
  if (array.dtype == DType::kString) {
    const std::vector<std::string_view> strings = UnpackStrings(array.data.bytes(), count);
    for (const std::string_view text : std::span(strings).first(std::min(count, kShown))) {
      line += ' ' + Quote(text);
    }
    return line + ending;
  }
  WithWideType(array.dtype, [&]<typename T>(T) {
    for (const T value : ToVector<T>({array.dtype, {std::min(count, kShown)}, array.data})) {
      if constexpr (std::is_integral_v<T>) {
        line += Format(" {}", value);
      } else {
        line += Format(" {:.4g}", value);
      }
    }
  });
  return line + ending;
}

}  // namespace gconv
