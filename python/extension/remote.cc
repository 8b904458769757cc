#include "remote.h"

#include <algorithm>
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

// A Python object that any thread may let go of.
std::shared_ptr<const nb::handle> Share(nb::handle object) {
  return {new nb::handle(object.inc_ref()), [](const nb::handle* held) {
            if (nb::is_alive()) {
              const nb::gil_scoped_acquire acquired;
              held->dec_ref();
            }
            delete held;
          }};
}

Storage FetchedOnDemand(const std::shared_ptr<const nb::handle>& remote) {
  const auto fetch = [remote](size_t offset, std::span<std::byte> target) {
    InPython([&] {
      const nb::bytes bytes(remote->attr("read")(offset, target.size()));
      std::copy_n(static_cast<const std::byte*>(bytes.data()), target.size(), target.data());
    });
  };
  return Storage::OnDemand(nb::cast<size_t>(remote->attr("size")), fetch);
}

class RemoteSource final : public archive::Source {
 public:
  explicit RemoteSource(nb::handle remote)
      : name_(nb::cast<std::string>(remote.attr("name"))),
        location_(nb::cast<std::string>(remote.attr("location"))),
        remote_(Share(remote)) {
    const auto copy = nb::cast<std::optional<Storage>>(remote.attr("local_copy")());
    contents_ = copy ? *copy : FetchedOnDemand(remote_);
  }

  std::string name() const override { return name_; }
  std::string location() const override { return location_; }
  Storage contents() const override { return contents_; }

  std::shared_ptr<const Source> Beside(const std::string& relative) const override {
    return InPython([&]() -> std::shared_ptr<const Source> {
      const nb::object found =
          remote_->attr("sibling")(nb::bytes(relative.data(), relative.size()));
      return found.is_none() ? nullptr : std::make_shared<RemoteSource>(found);
    });
  }

 private:
  std::string name_;
  std::string location_;
  std::shared_ptr<const nb::handle> remote_;
  Storage contents_;
};

}  // namespace

Module OpenRemote(nb::handle remote, bool is_index) {
  const auto source = std::make_shared<RemoteSource>(remote);
  const nb::gil_scoped_release released;
  return WithContext(Escape(source->name()), [&] {
    return is_index ? Internals::OpenDistributed(source) : Internals::Open(source);
  });
}

}  // namespace gconv::extension
