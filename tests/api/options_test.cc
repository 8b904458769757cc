// Callers name the fields of options in order, and leave out the rest. This file is compiled with
// -Wmissing-field-initializers, as under -Wextra, so a new field needs a default.

#include <gtest/gtest.h>

#include "gconv/gconv.h"

namespace gconv {
namespace {

TEST(Options, KeepTheirOrder) {
  const SaveOptions save = {true, false, 18, "old.gmod", [](double) {}};
  EXPECT_TRUE(save.compress && !save.allow_loss && save.opset == 18 && save.base && save.progress);
  const SessionOptions session = {"cuda",       2,     true, false, [](auto, auto) {},
                                  {{"y", "x"}}, false, true};
  EXPECT_TRUE(session.device == "cuda" && session.threads == 2 && session.trust_kernels &&
              !session.tf32 && session.print_ir && session.carry.size() == 1 &&
              session.tf32_convolutions == false && session.capture);
  const ReproOptions repro = {NamedTensors(), [](const auto&, size_t) { return true; }};
  EXPECT_TRUE(repro.inputs && repro.fails);
}

TEST(Options, KeepTheirDefaults) {
  const SaveOptions save = {.compress = SaveOptions().compress};
  EXPECT_FALSE(save.compress || save.allow_loss || save.opset != 0 || save.base || save.progress);
  const SessionOptions session = {.device = SessionOptions().device};
  EXPECT_FALSE(session.device != "cpu" || session.threads != 0 || session.trust_kernels ||
               session.tf32 || session.print_ir || !session.carry.empty() ||
               session.tf32_convolutions || session.capture);
  const ReproOptions repro = {.inputs = ReproOptions().inputs};
  EXPECT_FALSE(repro.inputs || repro.fails);
}

}  // namespace
}  // namespace gconv
