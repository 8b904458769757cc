#include "arrays.h"

namespace gconv::extension {

namespace nb = nanobind;

NumpyBytes ToNumpy(const Storage& storage) {
  const Bytes bytes = storage.bytes();
  const nb::capsule owner(new Storage(storage),
                          [](void* held) noexcept { delete static_cast<Storage*>(held); });
  return {const_cast<std::byte*>(bytes.data()), {bytes.size()}, owner};
}

}  // namespace gconv::extension
