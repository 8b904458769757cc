#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include "ir/module.h"
#include "tests/support/files.h"

namespace gconv::readable {

// Prints as:
//
//     def forward(self, x: "f32[batch, 2]") -> "f32[batch, 2]":
//         onnx = Opset("onnx", 18)
//         fc_add = onnx.Add(x, self.fc.bias)
//         y = onnx.Elu(fc_add, alpha=0.1)
//         return y
//
// Its ids are numbered as a reader numbers them.
ir::Module ExampleModule();

// The main graph, a node an item, such as "y = onnx.Add(x, w)", and then "return y".
std::vector<std::string> Listing(const ir::Module& module);

// A folder with ExampleModule written in it.
class ReadableTest : public testing::Test {
 protected:
  ReadableTest();

  void Save(const ir::Module& module);
  ir::Module Load() const;

  // Changes the first `from` in the file, which must be there.
  void Replace(std::string_view from, std::string_view to);

  // Puts `lines` in place of forward's statements after its opset. They are given unindented.
  void SetBody(std::string_view lines);

  testing::AssertionResult Refused(std::string_view fragment) const;

  const test::ScratchFolder& folder() const { return folder_; }
  std::filesystem::path path() const { return folder_ / "model.py"; }

 private:
  test::ScratchFolder folder_;
};

}  // namespace gconv::readable
