#include <filesystem>
#include <string>

#include <gmock/gmock.h>

#include "base/format.h"
#include "converters/readable/file/digest.h"
#include "converters/readable/readable.h"
#include "example.h"
#include "tests/support/errors.h"

namespace gconv::readable {
namespace {

using SyntaxTest = ReadableTest;

struct Refusal {
  std::string code;
  const char* reason;
};

std::string Repeated(std::string_view text, int count) {
  std::string repeated;
  for (int i = 0; i < count; ++i) {
    repeated += text;
  }
  return repeated;
}

std::string ReplacedEverywhere(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != text.npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string DigestOf(std::string_view text) {
  const std::vector<Token> tokens = Tokenize(text);
  return Digest(SplitStatements(tokens).at(0));
}

TEST_F(SyntaxTest, AnErrorShowsItsLineWithACaret) {
  const std::string text = test::ReadText(path());
  const auto line = std::ranges::count(text.substr(0, text.find("return y")), '\n') + 1;
  Replace("return y", "return y in 1");
  EXPECT_TRUE(Refused(Format("line {}, column 18: expected the end of the statement", line)));
  EXPECT_TRUE(Refused("\n          return y in 1\n                   ^"));
}

TEST_F(SyntaxTest, RefusesWhatIsOutsideTheGrammar) {
  for (const auto& [code, reason] : std::vector<Refusal>{
           {"y = onnx.Neg(x\nreturn y", "never closed"},
           {"y = onnx.Neg(x]\nreturn y", "matches none"},
           {"y = onnx.Op(x, a='b)\nreturn y", "string is never closed"},
           {"y = onnx.Op(x, a=f'{x}')\nreturn y", "no prefix"},
           {"y = onnx.Op(x, a='\\ud800')\nreturn y", "escape"},
           {"y = onnx.Op(x, a='\\101')\nreturn y", "escape"},
           {"y = onnx.Op(x, a=010)\nreturn y", "start with 0"},
           {"y = onnx.Op(x, a=1j)\nreturn y", "malformed"},
           {"y = onnx.Op(x, a=9223372036854775808)\nreturn y", "64 bits"},
           {"y = onnx.Op(a=1, x)\nreturn y", "a keyword argument"},
           {"\xc3\xa9 = x\nreturn x", "only in a string"},
           {"# \xff\nreturn x", "UTF-8"},
           {std::string("# \0\nreturn x", 12), "UTF-8"},
           {"y = x\n  return y", "expected a name"},
           {"def f():\n    y = x\n  return y\nreturn x", "indentation"},
           {"def f():\n\ty = x\n        return y\nreturn x", "indentation"},
           {"y = x < x < x\nreturn y", "may not be chained"},
           {"with torch.no_grad():\n    y = x\nreturn y", "no `with`"},
           {"return x" + Repeated(" + x", 50000), "nests"},
           {"import os\nreturn x", "expected an assignment"},
           {"if x:\n    x = x\nreturn x", "no `for` or `if`"},
           {"f'{print(1)}'\nreturn x", "no prefix"},
           {Repeated("y", 1001) + " = x\nreturn x", "at most 1000"},
           {"__y = x\nreturn __y", "two underscores"},
           {"return x\ny = x", "end at its return"},
           {"y = x", "does not end with a return"},
           {"y: int = onnx.Neg(x)\nreturn y", "a type in quotes"},
           {"y: 'f33[2]' = onnx.Neg(x)\nreturn y", "in this type: expected a dtype"},
           {"y: '' = onnx.Neg(x)\nreturn y", "in this type"},
           {"return " + Repeated("(", 50000) + "x" + Repeated(")", 50000), "nests"},
           {"return " + Repeated("-", 50000) + "x", "nests"},
           {"return x" + Repeated(".a", 50000), "nests"},
           {"return " + Repeated("(", 70) + "x" + Repeated(Repeated(".a", 70) + ")", 70), "nests"},
       }) {
    SetBody(code);
    EXPECT_TRUE(Refused(reason)) << code.substr(0, 80);
  }
}

TEST_F(SyntaxTest, LimitsTheNestingOfFunctions) {
  std::string body;
  for (int depth = 0; depth < 200; ++depth) {
    body += Repeated(" ", depth) + "def f():\n";
  }
  SetBody(body + Repeated(" ", 200) + "return x");
  EXPECT_TRUE(Refused("functions nest more"));
}

TEST_F(SyntaxTest, PassesOverLayout) {
  Replace("onnx.Elu(fc_add, alpha=0.1)", "\\\n(onnx . Elu(  # why\n\n fc_add, alpha=1_0e-2,\n))");
  Replace("\"onnx\", 18", "'on' '''nx''', 0x12");
  const std::string text = test::ReadText(path());
  for (const std::string& variant : {
           "\xef\xbb\xbf" + text,
           "#!/usr/bin/env python\n# -*- coding: utf-8 -*-\n" + text,
           text.substr(text.find("import")),
           text.substr(0, text.size() - 1),
           ReplacedEverywhere(text, "\n", "\r\n"),
           ReplacedEverywhere(text, "\n", "\r"),
           ReplacedEverywhere(text, "    ", "\t"),
       }) {
    test::WriteText(path(), variant);
    EXPECT_TRUE(Recognizes(AsBytes(variant)));
    EXPECT_EQ(Load(), ExampleModule());
  }
}

TEST_F(SyntaxTest, SeesTheCodeThatPythonSees) {
  SetBody("# A lone return ends a comment.\r        x = onnx.Neg(x)\nreturn x");
  EXPECT_EQ(Load().main()->body().nodes.size(), 1);
  test::WriteText(path(), "# coding: utf-7\n" + test::ReadText(path()));
  EXPECT_TRUE(Refused("must be utf-8"));
}

TEST_F(SyntaxTest, RefusesEveryCutOfTheFile) {
  const std::string text = test::ReadText(path());
  for (size_t size = 0; size + 1 < text.size(); size += size < 900 ? 1 : 13) {
    const Storage cut = Storage::Copy(AsBytes(std::string_view(text).substr(0, size)));
    ASSERT_TRUE(test::Fails(ErrorCode::kBadFile, "", [&] { Read(cut, path(), nullptr); })) << size;
  }
}

TEST_F(SyntaxTest, RefusesChangesOutsideTheModel) {
  for (const auto& [from, to] : std::vector<std::pair<const char*, const char*>>{
           {"return a + b", "return a - b"},
           {"import torch\n", "import torch\nimport os\n"},
           {"import torch\n", ""},
           {"class Model", "@print\nclass Model"},
           {"\n\n# The rest", "Model.forward = None\n# The rest"},
           {"GCONV_FORMAT = 1\n", "GCONV_FORMAT = 1\nGCONV_FORMAT = 1\n"},
           {R"("""A model)", R"(f"""A model)"},
       }) {
    Save(ExampleModule());
    Replace(from, to);
    EXPECT_TRUE(Refused("not as gconv wrote it")) << to;
  }
}

TEST_F(SyntaxTest, RefusesANewerVersionBeforeItsGrammar) {
  Replace("GCONV_FORMAT = 1", "GCONV_FORMAT = 3");
  SetBody("with x:\n    return x");
  EXPECT_TRUE(test::Fails(ErrorCode::kUnsupported, "version 3", [&] { Load(); }));
}

TEST_F(SyntaxTest, TheWeightsFileMustBeBesideIt) {
  const std::string name = folder().List().at(0);
  const std::string text = test::ReadText(path());
  for (const std::string& other :
       {"./" + name, (folder() / name).string(), name + "\\x00.safetensors",
        std::string("model.py"), std::string()}) {
    test::WriteText(path(), ReplacedEverywhere(text, name, other));
    EXPECT_TRUE(Refused("plain name")) << other;
  }
  test::WriteText(path(), text);
  std::filesystem::remove(folder() / name);
  EXPECT_TRUE(Refused(name));
}

TEST_F(SyntaxTest, ChangedWeightsNeedANewName) {
  const std::string name = folder().List().at(0);
  std::string bytes = test::ReadText(folder() / name);
  bytes.back() ^= 1;
  test::WriteText(folder() / name, bytes);
  EXPECT_TRUE(Refused("does not match the hash"));
  std::filesystem::rename(folder() / name, folder() / "tuned.safetensors");
  Replace(name, "tuned.safetensors");
  EXPECT_EQ(Load().functions, ExampleModule().functions);
  EXPECT_NE(Load().state, ExampleModule().state);
}

TEST(RecognizesTest, NeedsTextWithTheVersionMark) {
  EXPECT_FALSE(Recognizes({}));
  EXPECT_FALSE(Recognizes(AsBytes("import torch\n")));
  EXPECT_FALSE(Recognizes(AsBytes("\x08\x0a\x12\x0cGCONV_FORMAT")));
}

TEST(DigestTest, IgnoresOnlyWhatMeansNothing) {
  EXPECT_EQ(DigestOf("a = f(b, 'c')"), DigestOf("a = (\n f(\n b,  # why\n \"c\",\n )\n)"));
  EXPECT_EQ(DigestOf("if a:\n a, b = c, d"), DigestOf("if (a):\n (a, b,) = (c, d,)"));
  EXPECT_EQ(DigestOf("a = [b if c else d for c in e]"),
            DigestOf("a = [(b if c else d) for c in e]"));
  EXPECT_NE(DigestOf("a = (b + c) * d"), DigestOf("a = b + c * d"));
  EXPECT_NE(DigestOf("a = f((b, c))"), DigestOf("a = f(b, c)"));
  EXPECT_NE(DigestOf("a = (b,)"), DigestOf("a = (b)"));
  EXPECT_NE(DigestOf("a = b[c,]"), DigestOf("a = b[c]"));
  EXPECT_NE(DigestOf("a = b()"), DigestOf("a = b"));
  EXPECT_NE(DigestOf("if a:\n b\n c"), DigestOf("if a:\n b\nc"));
}

TEST(DigestTest, IsPartOfTheFormat) {
  EXPECT_EQ(DigestOf("def f(a,):\n  'Doc.'\n  return (a['b'] + 1)"), "0f349475cf87f519");
}

}  // namespace
}  // namespace gconv::readable
