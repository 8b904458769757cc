// Module::Verify.

#include "api/internals.h"
#include "archive/content_id.h"
#include "archive/reader.h"
#include "reports/progress.h"
#include "runtime/samples.h"

namespace gconv {
namespace {

// Each example has a session to itself, since a call may write buffers.
void Rerun(const Module& module, size_t number, Verification& verification) {
  const ir::Module& stored = Internals::Of(module)->module;
  const ir::Example& example = stored.examples[number];
  const auto tensors = [&](const auto& ids) {
    return Internals::WrapAll(runtime::ExampleArrays(stored.state, ids));
  };
  std::string outcome;
  try {
    Session session(module);
    const NamedTensors outputs =
        Internals::Run(session, size_t{example.function}, tensors(example.inputs), nullptr);
    const std::vector<std::string> differences = Compare(outputs, tensors(example.outputs));
    if (!differences.empty()) {
      verification.passed = false;
      outcome = Format("does not give its stored outputs: {}", Join(differences, "; "));
    } else {
      outcome = example.outputs.empty() ? "runs, and has no stored outputs to compare"
                                        : "gives its stored outputs";
    }
  } catch (const Error& error) {
    // A limit of gconv's runtime says nothing against the archive, and neither do made-up values.
    if (error.code() == ErrorCode::kUnsupported) {
      outcome = Format("was not rerun, since gconv cannot run it: {}", error.what());
    } else if (runtime::IsMadeUp(stored.state, example)) {
      outcome = Format("has only its shapes, and does not run on made-up values: {}", error.what());
    } else {
      verification.passed = false;
      outcome = Format("fails to run: {}", error.what());
    }
  }
  verification.examples.push_back(Format("example {} {}", number + 1, outcome));
}

}  // namespace

Verification Module::Verify(const Progress& progress) const {
  if (impl_->archive == nullptr) {
    Fail(ErrorCode::kBadFile, "{} is not a .gmod archive, so it has no checksums to verify",
         Escape(impl_->path.string()));
  }
  return Guarded([&] {
    // Opened afresh, since a storage that has been used is not checked again.
    archive::Archive fresh = archive::Open(impl_->archive->source());
    reports::ReportReading(progress, fresh.module.state);
    Verification verification = {.content_id = archive::Verify(fresh)};
    verification.digest = archive::DigestWithKernels(fresh.module, verification.content_id);
    for (size_t number = 0; number < impl_->module.examples.size(); ++number) {
      Rerun(*this, number, verification);
    }
    return verification;
  });
}

}  // namespace gconv
