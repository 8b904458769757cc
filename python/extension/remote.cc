#include "remote.h"

#include <memory>
#include <optional>
#include <string>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "api/internals.h"
#include "archive/source.h"

namespace gconv::extension {
namespace {

namespace nb = nanobind;

// Takes the GIL for `body`, and turns a gconv.Error that it raises into an Error.
template <typename Body>
auto InPython(const Body& body) {
  const nb::gil_scoped_acquire acquired;
  try {
    return body();
  } catch (const nb::python_error& error) {
    if (!error.matches(nb::module_::import_("gconv._error").attr("Error"))) {
      throw;
    }
    throw Error(static_cast<ErrorCode>(nb::cast<int>(nb::int_(error.value().attr("code")))),
                nb::str(error.value()).c_str());
  }
}

class RemoteSource final : public archive::Source {
 public:
  explicit RemoteSource(nb::handle remote)
      : name_(nb::cast<std::string>(remote.attr("name"))),
        location_(nb::cast<std::string>(remote.attr("location"))),
        copy_(nb::cast<std::optional<Storage>>(remote.attr("local_copy")())),
        size_(copy_ ? copy_->size() : nb::cast<uint64_t>(remote.attr("size"))),
        remote_(nb::borrow(remote)) {}
  RemoteSource(const RemoteSource&) = delete;
  RemoteSource& operator=(const RemoteSource&) = delete;

  ~RemoteSource() override {
    const nb::handle remote = remote_.release();
    if (nb::is_alive()) {
      const nb::gil_scoped_acquire acquired;
      remote.dec_ref();
    }
  }

  std::string name() const override { return name_; }
  std::string location() const override { return location_; }
  uint64_t size() const override { return size_; }
  Storage mapping() const override { return copy_.value_or(Storage()); }

  Storage Range(uint64_t offset, uint64_t size) const override {
    if (copy_) {
      return copy_->Slice(offset, size);
    }
    return InPython([&] {
      const nb::bytes bytes(remote_.attr("read")(offset, size));
      return Storage::Copy(AsBytes({bytes.c_str(), bytes.size()}));
    });
  }

  std::shared_ptr<const Source> Beside(const std::string& file_name) const override {
    return InPython([&]() -> std::shared_ptr<const Source> {
      const nb::object found =
          remote_.attr("beside")(nb::bytes(file_name.data(), file_name.size()));
      return found.is_none() ? nullptr : std::make_shared<RemoteSource>(found);
    });
  }

 private:
  std::string name_;
  std::string location_;
  std::optional<Storage> copy_;
  uint64_t size_;
  nb::object remote_;
};

}  // namespace

Module OpenRemote(nb::handle remote) {
  const auto source = std::make_shared<RemoteSource>(remote);
  const nb::gil_scoped_release released;
  return WithContext(Escape(source->name()), [&] { return Internals::Open(source); });
}

}  // namespace gconv::extension
